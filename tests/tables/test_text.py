import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hsicscreen import InputError


def text(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n", **options})


def with_line(content, index, line):
    lines = content.splitlines()
    return "\n".join([*lines[:index], line, *lines[index:]]) + "\n"


def as_r_writes(frame, **options):
    indexed = frame.set_index("sample_id")
    return text(indexed, index=True, index_label=False, na_rep="NA", **options)


UNTIDY = {
    "tabs": lambda f: text(f, sep="\t"),
    "semicolons": lambda f: text(f, sep=";"),
    "pipes": lambda f: text(f, sep="|"),
    "spaces": lambda f: text(f, sep=" ", na_rep="NA"),
    "aligned spaces": lambda f: text(f, sep=" ", na_rep="NA").replace(" NA", "    NA"),
    "space after comma": lambda f: text(f).replace(",", ", "),
    "decimal commas": lambda f: text(f, sep=";", decimal=","),
    "decimal commas in quotes": lambda f: text(f, decimal=","),
    "decimal commas and spaces": lambda f: text(f, sep=" ", decimal=",", na_rep="NA"),
    "thousands": lambda f: text(f.assign(income=f.income.map("{:,}".format))),
    "typographic minus": lambda f: text(f).replace("-", "−"),
    "all quoted": lambda f: text(f, quoting=csv.QUOTE_ALL),
    "BOM": lambda f: text(f).encode("utf-8-sig"),
    "UTF-16": lambda f: text(f, sep="\t").encode("utf-16"),
    "Windows code page": lambda f: text(f).encode("cp1252"),
    "CRLF": lambda f: text(f, lineterminator="\r\n"),
    "CR": lambda f: text(f, lineterminator="\r"),
    "no final line end": lambda f: text(f).rstrip(),
    "title": lambda f: "Results, second draft\n\n" + text(f),
    "title above spaces": lambda f: "A b c d e f\n\n" + text(f, sep=" ", na_rep="NA"),
    "padded title": lambda f: "Results,,,,,\n,,,,,\n" + text(f),
    "Excel's separator line": lambda f: "sep=;\n" + text(f, sep=";"),
    "many comments": lambda f: "# a, b; c\n" * 300 + text(f),
    "comment among rows": lambda f: with_line(text(f), 5, "# second batch"),
    "commented header": lambda f: "# made by hand\n#" + text(f),
    "group names above": lambda f: "Details,,,Values,,\n" + text(f),
    "units below": lambda f: with_line(text(f), 1, ",years,cm,,EUR,"),
    "empty rows": lambda f: with_line(text(f), 4, "\n,,,,,\n  ") + ",,,,,\n\n",
    "empty columns": lambda f: "".join(f",{line},,\n" for line in text(f).splitlines()),
    "separator after data only": lambda f: text(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "total": lambda f: text(f) + "Total,1200,3.5,,99.5,\n",
    "mean and spread": lambda f: text(f) + "Mean,50,0.1,,9.5,\nSD,9,1.1,,30.5,\n",
    "footnote": lambda f: text(f) + "\nSource: the registry,,,,,\n",
    "code fence": lambda f: f"```csv\n{text(f)}```\n",
    "R's short header": lambda f: as_r_writes(f, sep="\t"),
    "R's write.table": lambda f: as_r_writes(f, sep=" ", quoting=csv.QUOTE_NONNUMERIC),
    "row numbers before the IDs": lambda f: text(f, index=True),
    "IDs last": lambda f: text(f[[*f.columns[1:], "sample_id"]]),
    "booleans in capitals": lambda f: text(f).replace("True", "TRUE", 3),
    **{
        f"missing as {spelling}": lambda f, spelling=spelling: text(f, na_rep=spelling)
        for spelling in ("NA", "n/a", "NaN", "null", "None", "#N/A", "#DIV/0!", ".", "-", "?")
    },
}


@pytest.mark.parametrize("form", UNTIDY)
def test_an_untidy_file_gives_the_clean_table(read, save, mixed, form):
    untidy = read(save(UNTIDY[form](mixed)), samples=mixed[["sample_id", "age"]])
    untidy.assert_same(read(mixed))
    assert "position" not in untidy.notes


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_in_random_dialects_are_read_exactly(read, save, small_blocks, seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(16, 60)
    makers = [
        lambda: rng.normal(size=n) * 10.0 ** rng.integers(-8, 8),
        lambda: rng.integers(-3, 3000, n).astype(float),
        lambda: rng.choice(["a b", "c,d", 'e"f', "g;h", "i\nj"][: rng.integers(2, 6)], n),
    ]
    frame = pd.DataFrame({f"v{k}": makers[rng.integers(3)]() for k in range(rng.integers(2, 9))})
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    if rng.random() < 0.5:
        frame.insert(0, "id", [f"s{k}" for k in rng.permutation(n)])
    content = text(
        frame,
        sep=rng.choice([",", ";", "\t"]),
        decimal=rng.choice([".", ","]),
        na_rep=rng.choice(["NA", "nan", "."]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item(),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    content = rng.choice(["", "# note\n", "Title\n\n"]) + content
    read(save(content)).assert_same(read(frame))


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("table.csv", content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zip", zipped),
        ("zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
    ],
)
def test_compressed_text_is_read(read, save, mixed, suffix, compress):
    read(save(compress(text(mixed).encode()), f"t.csv.{suffix}")).assert_same(read(mixed))


def test_a_truncated_archive_is_refused(read, save, mixed):
    with pytest.raises(InputError, match=r"Cannot read t\.csv\.gz"):
        read(save(gzip.compress(text(mixed).encode())[:-40], "t.csv.gz"))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Größe", "cp1252"),
        ("µg", "cp1252"),
        ("temp °C", "cp1252"),
        ("año", "cp1252"),
        ("café", "cp1252"),
        ("возраст", "cp1251"),
        ("年齢と身長", "cp932"),
    ],
)
def test_one_word_in_a_code_page_is_decoded(read, save, numbers, name, encoding):
    content = text(numbers.rename(columns={"a": name})).encode(encoding)
    assert read(save(content)).names[0] == name


@pytest.mark.parametrize(
    ("encoding", "names"),
    {
        "cp1252": "1438_at_é Æø äö ±µ créé très",
        "cp1250": "masa_ciała věk čas kő",
        "cp1251": "вес да",
        "cp1253": "ύψος",
        "cp1254": "yaş",
        "cp1255": "גיל",
        "gb18030": "年龄",
        "mac_roman": "Größe",
    }.items(),
)
def test_a_short_name_is_decoded_rightly_or_refused(read, save, numbers, encoding, names):
    for name in names.split():
        path = save(text(numbers.rename(columns={"a": name})).encode(encoding))
        try:
            found = read(path)
        except InputError as error:
            assert "--encoding" in str(error)
            found = read(path, encoding=encoding)
        assert found.names[0] == name


def test_a_named_code_page_leaves_unicode_files_alone(read, save, numbers):
    greek = text(numbers.rename(columns={"a": "ύψος"}))
    second = save(greek, "second.csv")
    found = read(save(greek.encode("cp1253")), against=second, encoding="cp1253")
    assert found.names[::4] == ["ύψος", "ύψος#2"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: "", "is empty"),
        (lambda t: t.splitlines()[0], "no rows below"),
        (lambda t: with_line(t, 6, "1,2,3"), "3 cells on line 7"),
        (lambda t: with_line(t, 6, "1,2,3,4,5"), "5 cells on line 7"),
        (
            lambda t: t + text(pd.read_csv(io.StringIO(t)).agg(["sum"]), header=False),
            "sums.*line 22",
        ),
        (lambda t: t + "0.25", "1 cells? on line 22"),
        (lambda t: with_line(t, 6, '1,2,3,"4'), "quote on line 7"),
        (lambda t: with_line(t, 6, "a,b,c,d"), r"'a' \(line 7\)"),
        (lambda t: with_line(t, 1, "kg,cm,s,m"), "two header rows: line 2"),
        (lambda t: t.replace(".", ","), "8 columns from line 2 on, but 4 names"),
        (lambda t: t.replace("a,b", "ab"), "one name too few"),
        (lambda t: "\0\1\2" + t, "neither text"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(read, save, numbers, edit, message):
    with pytest.raises(InputError, match=message):
        read(save(edit(text(numbers))))


def test_a_line_named_in_a_message_can_be_skipped(read, save, numbers):
    path = save(with_line(text(numbers), 1, "kg,cm,s,m"))
    read(path, skip_lines="2").assert_same(read(numbers))


def test_two_header_rows_with_repeats_are_joined(read, save, numbers):
    content = "left,left,right,right\nx,y,x,y\n" + text(numbers, header=False)
    assert read(save(content)).names == ["left_x", "left_y", "right_x", "right_y"]


@pytest.mark.parametrize("header", ["", "a b c d"])
def test_numpy_savetxt_loses_no_row(read, tmp_path, numbers, header):
    np.savetxt(tmp_path / "t.txt", numbers, header=header)
    found = read(tmp_path / "t.txt")
    np.testing.assert_array_equal(found.frame, numbers)
    assert found.names == (header.split() or ["0", "1", "2", "3"])


@pytest.mark.parametrize("names", [range(4), range(2001, 2005), [7157, 672, 1956, 4609]])
def test_numbers_can_be_names(read, save, numbers, names):
    found = read(save(text(numbers.set_axis(names, axis=1))))
    assert (found.names, found.study.n_samples) == (list(map(str, names)), 20)


def test_a_top_row_that_could_be_names_or_data_is_put_to_the_user(read, save, numbers):
    path = save(text((1000 * numbers).round().astype(int), header=False))
    with pytest.raises(InputError, match="names or data"):
        read(path)
    assert read(path, header="yes").study.n_samples == 19
    assert read(path, header="no").study.n_samples == 20


@pytest.mark.parametrize(("mark", "decimal"), [(".", "comma"), (",", "point")])
def test_a_mark_that_could_group_thousands_is_put_to_the_user(read, save, mark, decimal):
    rows = [f"{k};{f'{k}{mark}250' if k % 2 else 800}" for k in range(1, 13)]
    path = save("\n".join(["k;price", *rows]))
    with pytest.raises(InputError, match=r"'1.250' \(line 2\).*--decimal"):
        read(path)
    assert read(path, decimal=decimal).frame.price[:2].tolist() == [1250, 800]


def test_values_rounded_to_three_places_are_not_taken_for_thousands(read, save, numbers):
    frame = (numbers + 8).round(3).assign(age=range(20))
    read(save(text(frame, sep="\t", float_format="%.3f"))).assert_same(read(frame))


def test_decimal_commas_that_outvote_the_semicolons_do_not_split_cells(read, save, numbers):
    frame = numbers[["a", "b"]].set_axis(["a, left", "b, right"], axis=1)
    read(save("One, two, three\n" + text(frame, sep=";", decimal=","))).assert_same(read(frame))


@pytest.mark.parametrize("header", ["", "#site,smoker\n"])
def test_a_table_of_words_loses_no_row_to_its_header(read, save, mixed, header):
    frame = mixed[["site", "smoker"]]
    found = read(save(header + text(frame, header=False)))
    np.testing.assert_array_equal(found.frame, read(frame).frame)


def test_a_name_may_be_one_of_its_own_categories(read, save, mixed):
    frame = mixed[["site"]].assign(married=["married", "single"] * 12)
    read(save(text(frame))).assert_same(read(frame))


def test_a_commented_header_may_hold_numbers(read, save):
    counts = pd.DataFrame(
        np.random.default_rng(0).integers(0, 900, (3, 12)), [*"xyz"], range(900, 660, -20)
    )
    content = "# Made from a biom file\n" + text(
        counts, sep="\t", index=True, index_label="#OTU ID"
    )
    read(save(content), variables_in="rows").assert_same(read(counts.T))


def test_a_word_late_in_a_long_file_is_still_named(read, save, numbers, small_blocks):
    content = text(pd.concat([numbers] * 5)) + "1,2,oops,4\n"
    with pytest.raises(InputError, match=r"'c'.*'oops' \(line 102\)"):
        read(save(content))


def test_average_as_a_rating_is_not_a_summary_row(read, save, numbers):
    frame = numbers.assign(rating=["Good", "Average"] * 10).iloc[:, ::-1]
    assert read(save(text(frame))).study.n_samples == 20


def test_south_dakota_is_not_a_standard_deviation(read, save, numbers):
    frame = numbers.assign(state=["RI"] * 19 + ["SD"]).iloc[:, ::-1]
    assert read(save(text(frame))).study.n_samples == 20


def test_ids_that_start_with_a_hash_are_not_comments(read, save, numbers):
    frame = numbers.set_axis([f"#{k}" for k in range(20)]).rename_axis("id")
    read(save(text(frame, index=True))).assert_same(read(numbers))


def test_a_range_of_lines_is_skipped_whatever_it_holds(read, save, numbers):
    path = save('a "b; c\n"d; e\n' * 60 + text(numbers))
    read(path, skip_lines="1-119,120").assert_same(read(numbers))
    for lines in ("5-2", "0-3", "3-"):
        with pytest.raises(InputError, match="ranges"):
            read(path, skip_lines=lines)


def test_advice_to_skip_lines_keeps_those_skipped_already(read, save, numbers):
    path = save("junk\n" + with_line(with_line(text(numbers), 6, "1,2"), 9, "3,4"))
    with pytest.raises(InputError, match=r"--skip-lines 1,8,11\."):
        read(path, skip_lines="1")


def test_rows_whose_last_blank_cells_were_trimmed_are_read(read, save, numbers):
    frame = numbers.assign(flag=["+", None, None, "x", None] * 4)
    read(save(text(frame).replace(",\n", "\n")), min_samples=4).assert_same(
        read(frame, min_samples=4)
    )


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16-le", "cp1253", "koi8-r"])
def test_a_given_encoding_wins(read, save, numbers, encoding):
    name = {"cp1253": "ύψος", "koi8-r": "вес"}.get(encoding, "一")
    path = save(text(numbers.rename(columns={"a": name})).encode(encoding))
    assert read(path, encoding=encoding).names[0] == name


def test_a_guessed_code_page_is_named_with_the_option(read, save, numbers):
    found = read(save(text(numbers.rename(columns={"a": "1438_at_é", "b": "à"})).encode("cp1252")))
    assert found.names[:2] == ["1438_at_é", "à"] and "--encoding" in found.notes
    with pytest.raises(InputError, match="--encoding utf-16-le"):
        read(save(text(numbers).encode("utf-16-le")))


def test_too_many_columns_are_refused_from_the_start_of_the_header(
    read, save, monkeypatch, small_blocks
):
    monkeypatch.setattr("hsicscreen.tables.table.MAX_VARIABLES", 100)
    # To read as far as the end of this line would be to meet another fault.
    with pytest.raises(InputError, match="over 100 variables"):
        read(save("x," * 1000 + "\0\n"))

"""A report, taken apart into its text, links and pictures."""

import base64
from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.texts).split())
        self.pictures = [
            base64.b64decode(link.partition(",")[2]).decode()
            for link in self.links
            if link.startswith("data:image/svg")
        ]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def read(path):
    return Page(path.read_text(encoding="utf-8"))

"""A report as its tags, addresses, text, and the words in each of its charts."""

import base64
import html.parser
from xml.etree import ElementTree


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.addresses, self.charts, self.text = set(), [], {}, ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.addresses += [attributes[key] for key in ("src", "href") if key in attributes]
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
            self.charts[attributes["alt"]] = [text.text for text in svg.iterfind(".//{*}text")]

    def handle_data(self, data):
        self.text += data

"""Reading the pages' HTML without a browser."""

import html
import re


def text_of(response):
    """What a page says, with single spaces."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def form_of(response, action):
    """The hidden and ticked fields of a page's first form with that action."""
    form = re.search(rf'<form[^>]* action="{action}".*?</form>', response.text, re.DOTALL)[0]
    fields = {}
    for name, value in re.findall(r'<input type="(?:hidden|checkbox)" name="(\w+)" value="([^"]*)"', form):
        fields.setdefault(name, []).append(html.unescape(value))
    return fields

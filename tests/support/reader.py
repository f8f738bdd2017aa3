"""The pages over plain HTTP, as a browser with no scripts has them."""

import html
import re

import httpx

from tests.support.api import NO_TLS
from tests.support.waiting import PATIENCE


class Reader(httpx.Client):
    def __init__(self, url, token=None, **options):
        options |= {"timeout": PATIENCE, "trust_env": False, "verify": NO_TLS}
        super().__init__(base_url=url, follow_redirects=True, **options)
        if token:
            assert self.submit(self.get("/sign-in"), token=token).is_success

    def submit(self, page, fields=None, to=None, headers=None, **more):
        """With that page's hidden fields, to the address of its last form that posts."""
        hidden = re.findall(
            r'type="hidden" name="(csrf_token|revision|as_of|mark)" value="(.*?)"', page.text
        )
        action = re.findall(r'<form [^>]*method="post"(?: action="(.*?)")?', page.text)[-1]
        url = to or page.url.join(html.unescape(action))
        return self.post(url, data=dict(hidden) | (fields or {}) | more, headers=headers)

    def case(self, case, **query):
        return self.get(f"/cases/{case['case_id']}", params=query)


def text(page):
    main = page.text.partition("<main")[2].partition(">")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", main)).split())


def items(page):
    """The item of each row of a list."""
    return re.findall(r'(?:data-row><bdi>|<bdi class="item">)(.*?)</bdi>', page.text)


def offered(page):
    return re.findall(r'<button name="action" value="(\w+)"', page.text)


def link(page, words):
    (found,) = re.findall(rf'<a [^>]*?href="([^"]*)"[^>]*>{words}', page.text)
    return page.url.join(html.unescape(found))

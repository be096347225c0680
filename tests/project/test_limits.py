"""Each row of docs/limits.md states the code's own constant, and input past it is turned away quickly."""

import re
import time
from importlib import import_module

import pytest
from support import ROOT, limits_files, limits_live, limits_web
from visavis.runtime.net.messages import Refused
from visavis.scene.errors import VisavisError

LIMITS = limits_files.LIMITS | limits_live.LIMITS | limits_web.LIMITS
_ROW = re.compile(r"^\|(.+?)\|([0-9,]+) ?(\w*)\|", re.MULTILINE)
ROWS = _ROW.findall((ROOT / "docs/limits.md").read_text(encoding="utf-8"))
QUICK_S = 5  # of CPU, with making the input; none takes a fifth of it


def test_the_page_and_the_tests_list_the_same_limits():
    assert [what for what, _, _ in ROWS] == list(LIMITS)


@pytest.mark.slow
@pytest.mark.parametrize(("what", "number", "unit"), ROWS, ids=[row[0] for row in ROWS])
def test_a_stated_limit_is_the_real_one(what, number, unit, tmp_path, monkeypatch):
    limit, most = LIMITS[what], int(number.replace(",", "")) * {"kB": 2**10, "MB": 2**20}.get(unit, 1)
    home, name, *key = limit.constant.split(":")
    module = import_module(home if home.startswith("PIL") else f"visavis.{home}")
    assert (getattr(module, name)[key[0]] if key else getattr(module, name)) == most
    if limit.lowered is not None:
        monkeypatch.setattr(module, name, most := limit.lowered)
    monkeypatch.chdir(tmp_path)
    if not limit.words:
        limit.offer(most)
    began_s = time.thread_time()
    with pytest.raises((VisavisError, Refused), match=limit.words or None):
        limit.offer(most + limit.step)
    assert time.thread_time() - began_s < QUICK_S

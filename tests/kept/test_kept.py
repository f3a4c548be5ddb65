"""Today's code gives the results that each release gave, and opens the files that it stored."""

import pytest

from tests.kept import cases

RESULTS = {path.parent.name: cases.read(path) for path in sorted(cases.HERE.glob("*/results.json"))}


@pytest.mark.parametrize(("release", "name"), [(release, name) for release in RESULTS for name in RESULTS[release]])
def test_the_result_is_that_of_the_release(release, name, tmp_path, monkeypatch):
    monkeypatch.chdir(cases.HERE.parents[1])  # so that a command imports this checkout
    assert cases.result(name, cases.HERE / release, tmp_path) == RESULTS[release][name]


def test_each_case_and_each_kept_file_has_a_result():
    assert {name for results in RESULTS.values() for name in results} == {*cases.RUNS, *cases.FILES}
    for release, results in RESULTS.items():
        assert {path.name for path in (cases.HERE / release).iterdir()} - {"results.json"} <= set(results)

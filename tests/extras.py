"""A pytest plugin that skips each test that meets an absent extra. `--only-skipped` runs just those, later."""

import re

import pytest

from histofuse.extras import MODULES_OF_EXTRAS, has_extra

_KEY = "histofuse/skipped"
_REASON = "needs an extra"
_ABSENT = {extra: modules for extra, modules in MODULES_OF_EXTRAS.items() if not has_extra(extra)}
_SIGNS = [
    *(rf"needs the extra \\?'{extra}\\?'" for extra in _ABSENT),
    *(rf"No module named \\?'{module}\b" for modules in _ABSENT.values() for module in modules),
]
_skipped = set()


def pytest_addoption(parser):
    parser.addoption("--only-skipped", action="store_true", help="run what the last run skipped for want of an extra")


def pytest_configure(config):
    config.addinivalue_line("markers", "extra(name): the test needs this extra, and its failure would not say so")


def pytest_runtest_setup(item):
    if any(marker.args[0] in _ABSENT for marker in item.iter_markers("extra")):
        pytest.skip(_REASON)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _skipped_if_extra_is_absent((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _skipped_if_extra_is_absent((yield), collector)


def _skipped_if_extra_is_absent(report, node):
    said = report.longreprtext + report.capstderr
    if not report.passed and any(re.search(sign, said) for sign in _SIGNS):
        report.outcome, report.longrepr = "skipped", (str(node.path), 0, _REASON)
    return report


def pytest_runtest_logreport(report):
    if report.skipped and _REASON in report.longreprtext:
        _skipped.add(report.nodeid)


pytest_collectreport = pytest_runtest_logreport


def pytest_sessionfinish(session):
    # Under pytest-xdist the controller hears of every test, and a worker only of its own.
    if _ABSENT and hasattr(session.config, "cache") and not hasattr(session.config, "workerinput"):
        session.config.cache.set(_KEY, sorted(_skipped))


def pytest_collection_modifyitems(config, items):
    if config.getoption("--only-skipped"):
        wanted = set(config.cache.get(_KEY, []))
        chosen = {item: any(node.nodeid in wanted for node in item.listchain()) for item in items}
        config.hook.pytest_deselected(items=[item for item in items if not chosen[item]])
        items[:] = [item for item in items if chosen[item]]

from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from hsimamba_plugin.accuracy.report.content import Assessment, MapSummary, Report
from hsimamba_plugin.accuracy.report.page import render_html
from support.sample_reports import SPECIAL_NAMES, make_full_report

SECTION_HEADINGS = [
    "What to do next",
    "Accuracy",
    "Classes",
    "Confusion matrix",
    "Class areas",
    "Class spectra",
]


class ParsedPage(HTMLParser):
    """The tags, text nodes and links of a rendered report."""

    def __init__(self, report):
        super().__init__()
        self.tags = []
        self.text_nodes = []
        self.links = []
        self.feed(render_html(report))
        self.text = " ".join("".join(self.text_nodes).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text_nodes.append(text)


@pytest.mark.parametrize("class_count", [2, 16, 60, 250])
def test_render_html_is_self_contained_with_sections_in_order(class_count):
    page = ParsedPage(make_full_report(class_count))
    assert not {"script", "link"} & set(page.tags)
    assert [link[:15] for link in page.links] == ["data:image/png;"]
    heading_indices = [page.text_nodes.index(heading) for heading in SECTION_HEADINGS]
    assert heading_indices == sorted(heading_indices)
    assert "95 % confidence interval for similar pixels: 61.0 to 83.0 %." in page.text
    assert page.tags.count("figure") == class_count + 2


def test_render_html_escapes_names():
    report = make_full_report(4)
    plain_classes = [replace(class_info, name="plain") for class_info in report.classes]
    page = ParsedPage(report)
    assert page.tags == ParsedPage(replace(report, classes=plain_classes, subject="plain")).tags
    assert set(SPECIAL_NAMES) <= set(page.text_nodes)


def test_render_html_lists_classes_without_reference():
    page = ParsedPage(make_full_report(16))
    assert "1 of the 16 classes could not be assessed: Crop type 16." in page.text


def test_render_html_gives_reason_without_assessment():
    classes = make_full_report(16).classes
    page = ParsedPage(Report("map.tif", classes, not_assessed_reason="FOLDS was 0."))
    assert "Accuracy was not assessed. FOLDS was 0." in page.text
    assert "Kappa" not in page.text


@pytest.mark.parametrize("represents_map", [False, True])
def test_render_html_claims_map_accuracy_only_for_representative_assessment(represents_map):
    report = make_full_report(4)
    assessment = replace(report.assessment, represents_map=represents_map)
    page = ParsedPage(replace(report, assessment=assessment))
    assert ("The map's overall accuracy" in page.text) == represents_map


def test_render_html_locates_most_confused_classes():
    overview = np.zeros((30, 30), int)
    overview[22:28:2, 2:8] = 1
    report = replace(
        make_full_report(2),
        assessment=Assessment(np.array([[70, 5, 0], [15, 10, 0]]), "Counted.", 100),
        map=MapSummary(overview, np.array([882, 18, 0])),
    )
    page = ParsedPage(report)
    assert "costs 20 points" in page.text
    assert "at the bottom left" in page.text


def test_render_html_does_not_round_few_errors_to_100_percent():
    assessment = Assessment(np.array([[90_000.5, 0.2, 0], [0, 10, 0]]), "Weighted.", 100)
    page = ParsedPage(replace(make_full_report(2), assessment=assessment))
    assert "Overall accuracy is >99.9 % on" in page.text
    assert "weighted counts" in page.text

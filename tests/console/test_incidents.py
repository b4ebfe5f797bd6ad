import csv
import json
import re
import time
from pathlib import Path

from msgspec.structs import replace
from playwright.sync_api import expect

from aitia.alarms.formats.rows import to_objects
from tests.console import noc
from tests.console.browsing import PHONE, request
from tests.live.noc import cut


def downloaded(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link).click()
    return list(csv.DictReader(Path(download.value.path()).read_text().splitlines()))


def test_the_list_is_filtered_by_its_address_and_driven_by_keys(site, visit):
    page = visit(site, "/", "noc")
    rows = page.locator("tbody tr")
    expect(rows.filter(has_text="river-duct")).to_contain_text(
        re.compile(r"Open.*Shared risk.*%.*optical", re.S)
    )
    page.get_by_label("Domain").select_option("optical")
    expect(rows).to_have_count(1)
    page.go_back()
    expect(rows.filter(has_text="hilltop")).to_be_visible()
    expect(page.get_by_label("Domain")).to_have_value("")
    page.locator("h1").click()
    page.keyboard.type("/no such thing")
    expect(page.get_by_text("No incident matches")).to_be_visible()
    page.get_by_role("searchbox").fill("POWER hill")
    expect(page).to_have_url(f"{site.url}/incidents?search=POWER+hill")
    page.reload()
    expect(rows).to_have_count(1)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("Power loss at hilltop explains")


def test_a_new_incident_appears_while_the_user_types(site, visit):
    page = visit(site, "/incidents", "viewer")
    page.keyboard.type("/olt-lat")
    expect(page.get_by_text("No incident matches")).to_be_visible()
    noc.cut_feeder(site, "olt-late")
    expect(page.locator("tbody tr")).to_contain_text("feeder-olt-late")
    page.keyboard.type("e")
    expect(page.get_by_role("searchbox")).to_have_value("olt-late")


def test_an_incident_tells_its_whole_story(site, visit):
    page = visit(site, f"/incidents/{site.duct}", "viewer")
    expect(page.locator("h1")).to_contain_text(re.compile(r"Shared risk at river-duct\s+explains \d+ alarms"))
    total = int(re.search(r"(\d+) alarms", page.locator("h1").inner_text())[1])
    assert page.locator("#causes li").count() > 1
    blamed = page.locator(".canvas .link.cause title").all_text_contents()
    assert sorted(blamed) == ["span-city-bridge: the cause", "span-city-harbour: the cause"]
    expect(page.locator(".canvas .node.cut-off", has_text="olt-docks")).to_have_count(1)
    expect(page.locator(".canvas .node.alarmed", has_text="core-city1")).to_have_count(1)
    assert sum(map(int, page.locator(".timeline .number").all_inner_texts())) == total
    expect(page.locator("#evidence .for li").first).to_contain_text(re.compile(r"roadm.* to 1", re.S))
    expect(page.locator("#argument")).to_contain_text(re.compile("Round 2.*attacks.*supports", re.S))
    page.locator("#firmness summary").click()
    expect(page.get_by_role("img", name="How far each parameter moves")).to_be_visible()
    page.get_by_role("link", name=f"List all {total}").click()
    expect(page.locator("tbody tr")).to_have_count(total)
    page.get_by_role("searchbox").fill("unreachable docks")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert [row["device"] for row in downloaded(page, "CSV")] == ["olt-docks"]


def test_a_result_revises_an_incident_and_a_verdict_is_kept(site, visit):
    noc.cut_feeder(site, "olt-spare")
    page = visit(site, f"/incidents/{noc.incident(site, 'olt-spare')}", "noc")
    revisions = page.locator("#revisions li")
    before = revisions.count()
    page.locator("#next-test button").first.click()
    expect(page.get_by_label("Tests made")).to_contain_text("olt-spare")
    expect(revisions.nth(before)).to_be_visible()
    expect(page.locator("#next-test button:focus")).to_have_count(0)
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("#verdict .notice")).to_contain_text(re.compile("Confirmed.*noc", re.S))
    page.get_by_text("It was another cause").click()
    page.get_by_label("True cause").select_option("bad_change")
    page.get_by_label("Where", exact=True).fill("olt-spare")
    page.get_by_label("Note").fill(noc.MARKUP)
    page.get_by_role("button", name="Save the correction").click()
    expect(page.locator("#verdict q")).to_have_text(noc.MARKUP)
    page.reload()
    expect(page.locator("#verdict .notice")).to_contain_text("Corrected: bad change at olt-spare")
    revisions.last.click()
    expect(page.locator("#notices")).to_contain_text("This is revision 1 of")


def test_a_large_incident_is_weighed_and_its_alarms_are_paged(site, visit):
    ends = [("roadm-airport", "line2"), ("roadm-valley", "line1")]
    alarms = [
        replace(alarm, qualifier=f"channel {n}") for alarm in cut(ends, time.time()) for n in range(130)
    ]
    noc.send(site, to_objects(alarms))
    page = visit(site, f"/incidents/{noc.incident(site, 'span-airport-valley')}", "viewer")
    expect(page.locator("#evidence .for li").first).to_contain_text("roadm")
    expect(page.locator("main")).to_have_attribute("data-rest", "1")
    page.get_by_role("link", name="List all").click()
    expect(page.locator("tbody tr")).to_have_count(100)
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_label("Paging")).to_contain_text("101 to 200 of 5")


def test_a_result_that_changes_nothing_is_still_shown(site):
    def explanation(body=None):
        kind = "results" if body else "explanations"
        return json.loads(request(site, f"/v1/domains/optical/{kind}/{site.duct}", body, noc.bearer())[2])

    briefs = []
    for span in ("span-city-bridge", "span-city-harbour", "span-valley-city", "span-airport-valley"):
        outcome = "dark" if span.startswith("span-city") else "normal"
        briefs.append(explanation(json.dumps({"test": f"light_levels({span})", "outcome": outcome})))
        assert len(briefs[-1]["results"]) == len(explanation()["results"]) == len(briefs)
    assert briefs[-1]["revision"] == briefs[-2]["revision"]


def test_markup_and_formulas_stay_text(site, visit):
    noc.cut_feeder(site, noc.MARKUP)
    page = visit(site, f"/incidents/{noc.incident(site, '%3D1%2B1')}", "viewer")
    expect(page.locator(".canvas")).to_contain_text(noc.MARKUP)
    expect(page.locator("#evidence")).to_contain_text(noc.MARKUP)
    expect(page.locator("main img")).to_have_count(0)
    page.goto(f"{site.url}/incidents?search=%3D1")
    assert [row["resource"] for row in downloaded(page, "CSV")] == [f"'{noc.FORMULA}"]


def test_the_pages_fit_a_phone_and_keep_a_chosen_theme(site, visit):
    page = visit(site, "/incidents", "noc", size=PHONE)
    page.emulate_media(color_scheme="dark")

    def lightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert lightness() < 50
    page.get_by_role("button", name="Switch between light and dark").click()
    incident = f"/incidents/{site.duct}"
    bench = [f"/workbench/example?f=ping=silent&view={view}" for view in ("graph", "table", "sensitivity")]
    for path in "/incidents", incident, f"{incident}/alarms", "/domains", "/domains/ip", "/ontology", *bench:
        assert page.goto(site.url + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], path
        assert lightness() > 200


def test_the_forms_work_without_the_script(site, visit):
    page = visit(site, "/incidents", "noc", script=False)
    page.get_by_role("searchbox").fill("hilltop")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("search=hilltop"))
    page.get_by_role("link", name="Power loss").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("#verdict .notice")).to_contain_text("Confirmed: power loss at hilltop")

import gzip
import random
import re
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

import aitia
from aitia.models import BayesianNetwork, Table, Variable
from aitia_services.console.visits import MAX_UPLOAD_MB
from tests.console import noc
from tests.console.browsing import request

UPLINK = Path(__file__).parents[1] / "formats" / "fixtures" / "uplink.bif"


def upload(page, name, content):
    page.get_by_label("Model file").set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": content}
    )
    page.get_by_role("button", name="Open").click()


def test_findings_move_the_marginals_and_lead_to_each_analysis(site, visit):
    page = visit(site, "/workbench", "viewer")
    upload(page, "uplink.bif.gz", gzip.compress(UPLINK.read_bytes()))
    expect(page.locator(".graph .arrow")).to_have_count(3)
    expect(page.get_by_role("link", name="fibre = cut, 3.0%")).to_be_visible()
    page.get_by_role("link", name="alarm = raised").focus()
    page.keyboard.press("Enter")
    cut = aitia.load(UPLINK).compile().posteriors({"alarm": "raised"})["fibre"]["cut"]
    expect(page.get_by_role("link", name=f"fibre = cut, {cut:.1%}")).to_be_visible()
    expect(page.get_by_role("link", name="alarm = raised, 100.0%")).to_be_focused()

    page.get_by_role("link", name="Most probable explanation").click()
    expect(page.get_by_text("Proven to be the best")).to_be_visible()
    expect(page.locator(".assignment div")).to_have_text(["fibrecut", "poweron", "linkdown"])
    expect(page.locator(".stats")).to_contain_text(re.compile("Gap.*Closed", re.S))

    page.get_by_role("link", name="Sensitivity").click()
    page.get_by_label("Hypothesis").select_option("power")
    expect(page.get_by_text("The probability of power=")).to_be_visible()
    page.get_by_label("is", exact=True).select_option("off")
    expect(page.get_by_text("The probability of power=off")).to_be_visible()
    expect(page.locator("#tornado .chart")).to_contain_text("P(power=")
    assert page.locator(".curves svg").count() > 1

    page.get_by_role("link", name="Table").click()
    page.get_by_role("button", name=re.compile("^up ")).click()
    expect(page.locator("#notices")).to_contain_text(re.compile("alarm.*link", re.S))  # they clash
    page.get_by_role("button", name="Withdraw link = up").click()
    expect(page.locator("#notices .notice")).to_have_count(0)


@pytest.mark.parametrize("script", [True, False])
def test_the_table_sets_and_withdraws_findings_by_keyboard(site, visit, script):
    page = visit(site, "/workbench", "viewer", script=script)
    model = aitia.load(UPLINK)
    upload(page, "uplink.bif", UPLINK.read_bytes())
    page.get_by_role("link", name="Table").click()

    def shows(**findings):
        expect(page.locator(".chip")).to_have_text([f"{name} = {state}" for name, state in findings.items()])
        cut = model.compile().posteriors(findings)["fibre"]["cut"]
        expect(page.get_by_role("button", name=f"cut {cut:.1%}")).to_be_visible()

    page.get_by_role("button", name=re.compile("^raised ")).press("Enter")
    shows(alarm="raised")
    page.get_by_role("button", name=re.compile("^off ")).press("Space")
    shows(alarm="raised", power="off")
    page.get_by_role("button", name=re.compile("^on ")).press("Enter")
    shows(alarm="raised", power="on")
    page.get_by_role("button", name="raised ✓ seen").press("Enter")
    shows(power="on")
    page.go_back()
    shows(alarm="raised", power="on")
    page.get_by_role("button", name="fibre", exact=True).click()
    expect(page.locator(".variable.focus .title")).to_have_text("fibre")
    page.get_by_role("link", name="alarm = raised").click()
    expect(page.locator(".chip")).to_have_text(["power = on"])
    page.get_by_role("link", name="alarm = raised").click()
    expect(page.locator(".chip")).to_have_count(2)


def test_names_stay_text_and_a_page_grows_with_the_findings_not_their_square(site, visit, tmp_path):
    variables = [
        Variable(f"{noc.MARKUP}'{n}", [f"{noc.MARKUP}&amp;", "b"], label=noc.MARKUP) for n in range(120)
    ]
    aitia.save(
        BayesianNetwork(variables, [Table([v], [0.25, 0.75]) for v in variables]), tmp_path / "m.aitia"
    )
    page = visit(site, "/workbench", "viewer")
    upload(page, "m.aitia", (tmp_path / "m.aitia").read_bytes())
    page.get_by_role("link", name="Table").click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".marginals h2")).to_have_text([variable.name for variable in variables[100:]])
    page.locator(".choice").first.click()
    expect(page.locator(".chip")).to_have_text([f"{variables[100].name} = {variables[100].states[0]}"])
    expect(page.locator(".marginals .card")).to_have_count(20)
    expect(page.locator("main img")).to_have_count(0)

    def size(count):
        query = urlencode({"view": "table", "f": [f"{v.name}=b" for v in variables[:count]]}, True)
        return len(request(site, f"{urlsplit(page.url).path}?{query}", None, noc.bearer())[2])

    assert size(0) < size(100) < 4 * size(0)


def test_a_state_is_set_though_its_name_starts_like_another_or_ends_in_a_space(site, visit, tmp_path):
    variables = [Variable(name, ["on ", "off"]) for name in ("fan", "fan=2", "door ")]
    aitia.save(BayesianNetwork(variables, [Table([v], [0.5, 0.5]) for v in variables]), tmp_path / "m.aitia")
    page = visit(site, "/workbench", "viewer")
    upload(page, "m.aitia", (tmp_path / "m.aitia").read_bytes())
    page.get_by_role("link", name="Table").click()
    page.locator(".choice").nth(3).click()
    expect(page.locator(".chip")).to_have_text(["fan=2 = off"])
    page.locator(".choice").nth(4).click()
    expect(page.get_by_text("These findings have probability 0.25")).to_be_visible()


def test_the_bounds_of_a_longer_search_are_drawn(site, visit):
    side, draw = 40, random.Random(1)
    count = side * side
    pairs = [(n, n + 1) for n in range(count) if (n + 1) % side] + [
        (n, n + side) for n in range(count - side)
    ]
    scopes = "".join(f"2 {a} {b}\n" for a, b in pairs)
    tables = "".join(f"4 {' '.join(str(draw.randint(1, 9)) for _ in range(4))}\n" for _ in pairs)
    page = visit(site, "/workbench", "viewer")
    upload(page, "grid.uai", f"MARKOV\n{count}\n{'2 ' * count}\n{len(pairs)}\n{scopes}{tables}".encode())
    page.get_by_role("link", name="Most probable explanation").click()
    expect(page.get_by_role("img", name="The two bounds")).to_be_visible()


def test_a_large_undirected_model_is_shown_around_one_variable(site, visit):
    count = 200
    scopes = "".join(f"2 {n} {n + 1}\n" for n in range(count - 1))
    chain = f"MARKOV\n{count}\n{'2 ' * count}\n{count - 1}\n{scopes}" + "4\n2 1 1 2\n" * (count - 1)
    page = visit(site, "/workbench", "viewer")
    upload(page, "chain.uai", chain.encode())
    expect(page.get_by_text("Markov network of 200 variables")).to_be_visible()
    page.get_by_role("searchbox").fill("150")
    expect(page.locator(".variable.focus .title")).to_have_text("150")
    expect(page.locator(".variable.focus")).to_be_in_viewport()
    assert page.locator(".graph .arrow").count() == page.locator(".variable").count() - 1 > 10


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"network x { variable", "mine.bif: "), (b"0" * (MAX_UPLOAD_MB * 2**20 + 1), "limit of 15 MB")],
    ids=["wrong", "oversized"],
)
def test_a_bad_upload_gets_its_message_beside_the_field(site, visit, tmp_path, content, message):
    page = visit(site, "/workbench", "viewer")
    field = page.get_by_label("Model file")
    (tmp_path / "mine.bif").write_bytes(content)
    field.set_input_files(tmp_path / "mine.bif")
    page.get_by_role("button", name="Open").click()
    expect(field).to_have_accessible_description(re.compile(message))
    expect(field).to_have_value(re.compile("mine.bif"))
    upload(page, "uplink.bif", UPLINK.read_bytes())
    expect(page.locator("h1")).to_have_text("uplink.bif")


def test_the_server_refuses_an_oversized_upload_too(site):
    start = b'--x\r\nContent-Disposition: form-data; name="model"; filename="big.bif"\r\n\r\n'
    headers = noc.bearer() | {"content-type": "multipart/form-data; boundary=x"}
    status, _, text = request(site, "/workbench", start + b"0" * 2**24 + b"\r\n--x--\r\n", headers)
    assert status == 413
    assert re.search('id="model-error"[^>]*>That is more than the limit', text)

import json
import os

import pytest

from aitia import documents
from aitia.alarms import intake
from aitia.alarms.lifecycle import Lifecycle
from aitia.alarms.mapping import Mapping
from aitia.alarms.records import Alarm, Batch
from aitia.alarms.resolver import Resolver
from aitia.errors import InputError
from aitia.topology import reading

NETWORK = """
devices:
  - {name: par1, site: paris, aliases: [10.0.0.1],
     cards: {lc0: [GigabitEthernet0/1, et1]}, ports: {et1: ['523']}}
  - {name: lon1.example.net, site: london, aliases: [10.0.0.2, '2001:db8::2', twin]}
  - {name: ams1, aliases: [twin]}
links:
  - {name: channel, a: {device: par1, port: et1}, b: {device: lon1.example.net, port: e1-3}, bundle: lag}
bundles:
  - {name: lag, ends: [{device: par1, port: ae0}]}
services:
  - {name: dns, hosts: [ams1], aliases: [ns.example.net]}
"""
TOPOLOGY = reading.parse(NETWORK.encode()).topology


def resolver(mapping="{}"):
    return Resolver(TOPOLOGY, documents.convert(documents.parse(mapping), Mapping))


@pytest.mark.parametrize(
    ("device", "component", "name", "resource", "unmatched"),
    [
        ("PAR1", "Gi0/1", "link_down", "port:par1:GigabitEthernet0/1", ()),
        ("10.0.0.1:161", "523", "LOS", "port:par1:et1", ()),
        ("par1.corp.example", "et1.100", "LinkDown", "port:par1:et1", ()),
        ("par1:et1", "", "LinkDown", "port:par1:et1", ()),
        ("par1", "channel", "LinkDown", "port:par1:et1", ()),
        ("par1", "10.0.0.2", "BgpSessionDown", "port:par1:et1", ()),
        ("par1", "ae0", "LinkDown", "bundle:lag", ()),
        ("par1", "et1", "equipmentMalfunction", "card:par1:lc0", ()),
        ("par1", "PSU 1", "powerProblem", "device:par1", ()),
        ("lon1", "ethernet-1/3", "LinkDown", "port:lon1.example.net:e1-3", ()),
        ("[2001:db8::2]:9100", "", "InstanceDown", "device:lon1.example.net", ()),
        ("https://ns.example.net/health", "", "ProbeFailed", "service:dns", ()),
        ("Paris", "", "MainsFailure", "site:paris", ()),
        ("par1", "Gi0/11", "LinkDown", "port:par1:Gi0/11", ("component",)),
        ("par1", "1", "LinkDown", "port:par1:1", ("component",)),
        ("lon1.elsewhere.net", "", "HostDown", "device:lon1.elsewhere.net", ("device",)),
        ("10.0.0.9", "", "HostDown", "device:10.0.0.9", ("device",)),
        ("twin", "", "FanFault", "device:twin", ("device", "alarm")),
    ],
)
def test_names_that_monitoring_uses(device, component, name, resource, unmatched):
    alarm = resolver().resolve(Alarm(0, device, component, name))
    assert (alarm.resource, alarm.unmatched) == (resource, unmatched)


def test_node_exporter_calls_an_interface_a_device():
    alarm = Alarm(0, "et1", "", "LinkDown", labels={"device": "et1", "instance": "par1:9100"})
    assert resolver().resolve(alarm).resource == "port:par1:et1"


def test_rules_of_a_mapping_file():
    resolve = resolver("""
        alarms:
          Tca: [{when: {metric: "rx*"}, type: lowlight, component: where}, {type: Other}]
          "Opt*": LossOfSignal
          Fine: {clears: OptLoss}
        devices: {box7: par1}
        components: {par1: {"9": et1}}
        severities: {"5": critical}
    """).resolve
    low = resolve(Alarm(0, "box7", "", "TCA", "5", labels={"Metric": "RxPower", "where": "9"}))
    assert (low.type, low.resource, low.severity) == ("LowLight", "port:par1:et1", "critical")
    assert resolve(Alarm(0, "par1", "", "Tca", "4")).type == "Other"
    assert resolve(Alarm(0, "par1", "", "Tca", "4")).severity == "indeterminate"
    fine = resolve(Alarm(0, "par1", "", "Fine"))
    assert (fine.type, fine.state, fine.name) == ("LossOfSignal", "clear", "OptLoss")


def test_maintenance_of_a_site_reaches_the_far_ends_of_its_links():
    plan = "maintenance: [{start: '2027-01-01T00:00Z', end: '2027-01-01T02:00Z', sites: [%s]}]"
    (window,) = resolver(plan % "paris").maintenance()
    assert {"device:par1", "port:lon1.example.net:e1-3"} <= set(window.resources)
    assert "device:lon1.example.net" not in window.resources
    with pytest.raises(InputError, match=r"unknown site 'pariss'.*'paris'"):
        resolver(plan % "pariss").check_mapping()


@pytest.mark.parametrize("key", ["", "id7"])
def test_a_new_mapping_moves_live_alarms_to_where_their_clears_will_go(key):
    lifecycle, new = Lifecycle(), resolver("{devices: {box7: par1}, alarms: {Dead: LinkDown}}")
    intake.take(Batch([Alarm(5, "box7", "et1", "Dead", key=key)]), resolver(), lifecycle, 5)
    intake.adopt(new, lifecycle, 10)
    live = [(c.resource, c.type, c.since) for c in lifecycle.conditions() if c.cleared is None]
    assert live == [("port:par1:et1", "LinkDown", 5)]
    intake.take(Batch([Alarm(20, "box7", "et1", "Dead", state="clear", key=key)]), new, lifecycle, 20)
    assert [c.cleared for c in lifecycle.conditions()] == [10, 20]


def test_check_drafts_a_mapping_that_closes_the_gaps(cli, tmp_path):
    (tmp_path / "net.yaml").write_text(NETWORK)
    rows = ["par1,et1,LinkDown", "par-1,,HostDown", "par1,et1,IfaceDown: #1", "par1,x9,LOS", ",,LOS"]
    (tmp_path / "a.csv").write_text(
        "time,device,component,alarm\n" + "\n".join(f"2027-01-01 10:00,{r}" for r in rows)
    )
    check = ("check", "--alarms", "a.csv", "--topology", "net.yaml")

    def counts(*more, code=0):
        found = json.loads(cli(*check, "--json", *more, cwd=tmp_path, code=code).stdout)
        assert sum(found["outcomes"].values()) == found["records"]
        return found["records"], found["rejected"], found["unmatched"]

    assert "--timezone" in cli(*check, cwd=tmp_path, code=2).stderr
    assert counts("--timezone", "UTC", "--draft", "map.yaml") == (5, 1, 3)
    assert counts("--mapping", "map.yaml", "--strict", code=1) == (5, 1, 3)
    draft = (tmp_path / "map.yaml").read_text()
    assert 'perhaps "par1"' in draft
    for name, meaning in {"par-1": "par1", "IfaceDown: #1": "LinkDown", "x9": "et1"}.items():
        draft = draft.replace(f'"{name}":', f'"{name}": {meaning}')
    (tmp_path / "map.yaml").write_text(draft)
    assert "4 matched" in cli(*check, "--mapping", "map.yaml", cwd=tmp_path).stdout
    assert "already exists" in cli(*check, "--draft", "map.yaml", cwd=tmp_path, code=2).stderr


def test_check_knows_the_alarms_of_ones_own_fragments(cli, tmp_path):
    (tmp_path / "a.csv").write_text("time,device,alarm\n2027-01-01T10:00Z,par1,TooHot")
    (tmp_path / "f.yaml").write_text("heat: {for: {d: Device}, alarms: {TooHot(d): {leak: 0.001}}}")
    check = "check", "--alarms", "a.csv", "--strict"
    cli(*check, cwd=tmp_path, code=1)
    assert "1 matched" in cli(*check, "--fragments", "f.yaml", cwd=tmp_path).stdout


def test_names_are_written_in_utf_8_whatever_the_locale(cli, tmp_path):
    (tmp_path / "a.csv").write_bytes("time,device,alarm\n2027-01-01T10:00Z,par1,Défaut".encode())
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONIOENCODING": "ascii"}, "encoding": "utf-8"}
    found = json.loads(cli("check", "--alarms", "a.csv", "--json", **options).stdout)
    assert found["unknown_alarms"] == {"Défaut": 1}


def test_the_microwave_stream_is_accounted_for_without_a_map(cli, shared):
    path = shared / "alarms/streams/24V_439N_Microwave/alarms.csv.gz"
    found = json.loads(cli("check", "--alarms", path, "--json").stdout)
    assert (found["records"], found["rejected"], len(found["unknown_alarms"])) == (64_598, 0, 24)
    assert sum(found["outcomes"].values()) == 64_598

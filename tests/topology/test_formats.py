import gzip
import json

import pytest

from aitia.errors import InputError
from aitia.topology import reading
from aitia.topology.inventory import End

GML = """graph [ # a comment
  node [ id 0 label "A &amp; B" Latitude 0 Longitude 0 ] node [ id 1 label "X" Latitude 0 Longitude 1 ]
  node [ id 2 label "X" hyperedge 1 ] node [ id 3 label "Peer" Internal 0 graphics [ x 1 ] ]
  edge [ source 0 target 1 ] edge [ source 0 target 1 ] edge [ source 2 target 3 ] edge [ source 2 target 9 ]
]"""
LAB = """
name: lab
topology:
  defaults: {kind: linux}
  groups: {spines: {kind: ceos}}
  nodes: {s1: {group: spines, mgmt-ipv4: 172.20.0.2, exec: [reboot]}, h1: , br: {kind: bridge}}
  links:
    - endpoints: ["s1:eth1", "h1:eth1"]
    - {type: veth, endpoints: [{node: s1, interface: eth2}, {node: br, interface: p1}]}
    - endpoints: ["s1:eth3", "host:s1-eth3"]
    - {type: dummy, endpoint: {node: h1, interface: d0}}
"""


def parse(text):
    return reading.parse(text.encode())


def test_gml_keeps_parallel_links_and_namesakes():
    topology, _, notes = parse(GML)
    kinds = {name: device.kind for name, device in topology.devices.items()}
    assert kinds == {"A & B": "device", "X#1": "device", "X#2": "junction", "Peer": "provider"}
    assert [link.km for link in topology.links.values()] == [111.2, 111.2, None]
    assert "'9'" in notes[1]


def test_containerlab():
    topology, _, notes = parse(LAB)
    assert [link.b for link in topology.links.values()] == [End("h1", "eth1"), End("br", "p1")]
    assert topology.devices["s1"].aliases == ("clab-lab-s1", "172.20.0.2")
    assert (topology.devices["br"].kind, len(notes)) == ("junction", 2)


def one_way(a, b, *under):
    return {
        "link-id": f"{a}>{b}",
        "source": {"source-node": a, "source-tp": f"to-{b}"},
        "destination": {"dest-node": b, "dest-tp": f"to-{a}"},
        "supporting-link": [{"network-ref": "fibre", "link-ref": name} for name in under],
    }


def test_rfc8345_pairs_directions_and_keeps_layers():
    def network(name, nodes, *links):
        return {"network-id": name, "node": nodes, "ietf-network-topology:link": links}

    routers = [
        {"node-id": f"r{n}", "supporting-node": [{"network-ref": "fibre", "node-ref": f"w{n}"}]}
        for n in "123"
    ]
    ip = network(
        "ip", routers, one_way("r1", "r3", "w2>w1", "w2>w3"), one_way("r1", "r2"), one_way("r2", "gone")
    )
    spans = one_way("w1", "w2"), one_way("w2", "w1"), one_way("w2", "w3")
    fibre = network("fibre", [{"node-id": f"w{n}"} for n in "123"], *spans)
    topology, _, notes = parse(json.dumps({"ietf-network:networks": {"network": [ip, fibre]}}))
    over = {name: link.over for name, link in topology.links.items()}
    assert over == {"w1>w2": (), "w2>w3": (), "r1>r3": ("w1>w2", "w2>w3"), "r1>r2": ("w1>w2",)}
    assert len(notes) == 1 and "'gone'" in notes[0]


def test_tables_of_links_devices_and_risks(cli, tmp_path):
    links = "Links\n\nLink;A Device;A Port;Z Device;Z Port;km\n"
    links += "l1;r1;e0;r2;e0;1,5\nl2;r2;e1;r3;e0;\n;r2;e0;r1;e0;\n"
    (tmp_path / "links.csv.gz").write_bytes(gzip.compress(links.encode()))
    (tmp_path / "ducts.csv").write_text("link,duct\nl1,bridge\nl2,bridge\n")
    (tmp_path / "devices.csv").write_text("device,domain,collector\nr1,west,Yes\n")
    done = cli("import", "ducts.csv", "links.csv.gz", "devices.csv", "--out", "net.yaml", cwd=tmp_path)
    assert "line 6 repeats" in done.stderr
    topology = reading.load(tmp_path / "net.yaml")
    assert (topology.risk_links["bridge"], topology.links["l1"].km) == (("l1", "l2"), 1.5)
    assert topology.collectors["west"] == ("r1",)
    assert "also a source" in cli("import", "net.yaml", "-o", "net.yaml", cwd=tmp_path, code=2).stderr


def test_no_column_of_risks_and_no_field_of_a_repeated_link_is_lost():
    rows = "a,port_a,b,port_b,name,SRLG,Duct,km\nr1,e0,r2,e1,,17,bridge,\nr2,e1,r1,e0,l1,18,n/a,4\n"
    (link,) = parse(rows).topology.links.values()
    assert (link.name, set(link.risks), link.km) == ("l1", {"17", "18", "bridge"}, 4)


def test_a_service_joins_its_domain_however_that_is_spelt():
    text = "devices: [{name: a, domain: west}]\nservices: [{name: dns, domain: West}]"
    assert "dns" in parse(text).topology.slice("west").services


def test_slices_hold_no_other_domains_devices(cli, tmp_path):
    devices = "devices: [{name: r1, domain: West Core}, {name: r2, domain: north}]\n"
    (tmp_path / "north.yaml").write_text(devices + "links: [{name: l, a: {device: r1}, b: {device: r2}}]")
    assert not cli("import", "north.yaml", "--slices", "cut", cwd=tmp_path).stdout
    assert "r2" not in (tmp_path / "cut/West-Core.yaml").read_text()
    assert reading.load(tmp_path / "cut/north.yaml").domains == {"north": ("r2",)}
    assert "also a source" in cli("import", "north.yaml", "--slices", ".", cwd=tmp_path, code=2).stderr
    both = "import", "north.yaml", "--slices", "cut", "--out", tmp_path / "cut/north.yaml"
    assert "a slice gets this name" in cli(*both, cwd=tmp_path, code=2).stderr


def test_rdf_honours_subclasses_and_noria():
    topology, _, notes = parse("""
        @prefix n: <urn:aitia:network#> . @prefix : <http://example.org/> .
        @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        @prefix o: <https://w3id.org/noria/ontology/> .
        :Edge rdfs:subClassOf n:Router .
        :x a :Edge ; rdfs:label "r1" ; n:atSite :paris . :r2 a o:Resource .
        :et0 o:networkInterfaceOf :x ; o:networkInterfaceConnects :l .
        :l a o:NetworkLink ; o:networkLinkTerminationResource :x, :r2 . :stub a n:Link .
    """)
    assert (topology.links["l"].a, topology.links["l"].b.device) == (End("r1", "et0"), "r2")
    assert (topology.sites["paris"], topology.devices["r1"].role) == (("r1",), "router")
    assert "'stub'" in notes[0]


@pytest.mark.parametrize(
    "context", ["URL", ["URL"], {"@import": "URL"}, {"p": {"@id": "urn:p", "@context": "URL"}}]
)
def test_json_ld_contexts_are_never_fetched(context, tmp_path):
    (tmp_path / "context.json").write_text('{"@context": {"@vocab": "urn:aitia:network#"}}')
    text = json.dumps({"@context": context, "@id": "urn:r1", "@type": "Device"})
    with pytest.raises(InputError, match="not fetched"):
        parse(text.replace("URL", (tmp_path / "context.json").as_uri()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("devices: []", "no devices"),
        (GML[:-20], "ends inside a block"),
        ("graph [" + "a [" * 500, "nested deeper"),
        ("<graphml><graph>", "line 1: not valid XML"),
        ('<!DOCTYPE g [<!ENTITY a SYSTEM "b">]><graphml/>', "external entity 'a'"),
        (
            '<!DOCTYPE r [<!ENTITY a SYSTEM "x">]><rdf:RDF xmlns:rdf="r">&a;</rdf:RDF>',
            "external entity 'a'",
        ),
        ("@prefix : <urn:x> . :a :b", "not valid RDF"),
        (LAB.replace('"h1:eth1"', '"h2:eth1"'), "unknown device 'h2'"),
        ("a,b\nr1,\n", "line 2: .*no device at its B end"),
        ('a,b,km\nr1,r2,"1,200"\n', "could be 1200 or 1.2"),
        ("a;b;km\nr1;r2;1.200\nr2;r3;950\n", "could be 1.2 or 1200"),
        ("a,b,km\nr1,r2,12 miles\n", "line 2: .*plain number"),
        ('{"devices": [{"name": "a"}],\n"devices": [{"name": "b"}]}', "'devices' appears twice"),
        (
            "devices:\n- {name: a}\n- {name: b, kind: rooter}",
            r"line 3: unknown value 'rooter' in devices\[1\]",
        ),
        ("devices: [{name: a}]\nservices: [{name: s, domain: apps}]", "unknown domain 'apps' of service"),
        ("colour,size\n1,2\n", "not a topology"),
        ("[1, 2]", "not a topology"),
        ('[{"id": 1, "a_terminations": [{"object": {"url": "/api/dcim/x/1/"}}]}]', "not as NetBox writes"),
    ],
    ids=range(19),
)
def test_bad_input_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_the_public_topologies(shared):
    sizes = {
        "Abilene.gml": (11, 14),
        "Cogentco.graphml": (197, 245),
        "Kdl.graphml": (754, 899),
        "clos02.clab.yml": (14, 16),
    }

    def load(name):
        return reading.load(shared / "topologies" / name)

    assert {name: (len(load(name).devices), len(load(name).links)) for name in sizes} == sizes
    assert load("Cogentco.gml").devices == load("Cogentco.graphml").devices
    layered = load("rfc8345-target3.json")
    assert layered.bundle_links["R1,Po1,R2,Po1"] == ("R1,Fa0,R2,Fa0", "R1,Fa1,R2,Fa1")
    assert len(layered.carried["SW2,Fa4,SV2,eth0"]) == 2

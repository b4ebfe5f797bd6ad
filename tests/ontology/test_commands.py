import json
import os
import subprocess
import sys

from tests.ontology.samples import EAST, MAPPINGS, PLANT, WEST


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_check_and_diagnoses(java, cli, tmp_path):
    (tmp_path / "plant.owl").write_text(PLANT)
    (report,) = records(cli("ontology", "check", tmp_path / "plant.owl", "--json", "--strict", code=1))
    assert report["consistent"] is True
    assert report["unsatisfiable"] == ["urn:test#Panel", "urn:test#Splitter", "urn:test#WideSplitter"]
    found = records(cli("ontology", "diagnoses", tmp_path / "plant.owl", "--all", "--json"))
    assert len({tuple(record["axioms"]) for record in found}) == len(found) == 4 * 3


def test_a_dialogue_is_resumed_and_exported(java, cli, tmp_path):
    for name, text in (("west.ofn", WEST), ("east.ofn", EAST), ("map.tsv", MAPPINGS)):
        (tmp_path / name).write_text(text)
    debug = ("ontology", "debug", "--json")
    typed = "help\nd\n+ Router SubClassOf Nod\n+ Router EquivalentTo Gateway\ny\nu\nq\n"
    first = cli(*debug, "west.ofn", "east.ofn", "--alignment", "map.tsv", input=typed, cwd=tmp_path)
    assert "the nearest is 'Node'" in first.stderr and not records(first)[0]["finished"]
    resume = (*debug, "--session", records(first)[0]["session"])
    (done,) = records(
        cli(*resume, "--out-alignment", "good.tsv", "--out", "all.ttl", input="n\n", cwd=tmp_path)
    )
    assert done["finished"] and done["axioms"] == ["Node EquivalentTo Line"]
    assert (
        "Line" not in (tmp_path / "good.tsv").read_text() and "Gateway" in (tmp_path / "all.ttl").read_text()
    )
    assert "overwritten" in cli(*debug, "west.ofn", "--out", "west.ofn", code=2, cwd=tmp_path).stderr
    assert "overwritten" in cli(*resume, "--out", "east.ofn", code=2, cwd=tmp_path).stderr


def test_evaluate(java, cli, tmp_path):
    (tmp_path / "plant.owl").write_text(PLANT)
    found = records(cli("ontology", "evaluate", tmp_path / "plant.owl", "--targets", 2, "--json"))
    assert [record["priors"] for record in found] == ["good", "misleading"]
    assert {s["target_found_percent"] for record in found for s in record["strategies"].values()} == {100}


def test_without_java_it_says_what_to_install(cli, tmp_path):
    (tmp_path / "plant.owl").write_text(PLANT)
    # JPype looks in the usual folders too, so it is given a finder that finds nothing.
    (tmp_path / "sitecustomize.py").write_text(
        "import jpype._jvmfinder as f\n"
        "def none(self): raise f.JVMNotFoundException('none')\n"
        "f.JVMFinder.get_jvm_path = none\n"
    )
    done = cli(
        "ontology", "check", tmp_path / "plant.owl", code=1, env=os.environ | {"PYTHONPATH": str(tmp_path)}
    )
    assert "default-jre-headless" in done.stderr


def test_only_the_worker_imports_jpype():
    script = "import sys, aitia_services.ontology.service, aitia_services.cli.ontology\n"
    script += "print('jpype' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"

"""The lines that `firn info` prints work when pasted into DuckDB and Python."""

from read_refs import duck


def test_the_printed_lines_read_the_current_version(firn):
    root = firn.cwd / """José's "maps" 100%"""
    firn.run("init", root)
    firn = firn.at(root)
    (root / "s").mkdir()
    for ids in ("1\n", "1\n2\n", "1\n2\n3\n"):
        (root / "s/a.csv").write_text("id\n" + ids)
        firn.run("add", "s")
        if ids == "1\n":
            info = firn.json("info", "s")
            assert info["duckdb"] in firn.run("info", "s").stdout
    firn.run("version", "rollback", "s", "1.1.0")

    db = duck()
    assert sorted(row[0] for row in db.execute(info["duckdb"]).fetchall()) == [1, 2]
    names = {}
    exec(info["pyiceberg"], names)
    assert sorted(names["table"].scan().to_arrow()["id"].to_pylist()) == [1, 2]

    firn.run("switch", "-c", "survey")
    (root / "s/a.csv").write_text("id,zone\n7,north\n")
    firn.run("add", "--force", "s/a.csv")
    info = firn.json("info", "s")
    assert db.execute(f"SELECT id, zone FROM ({info['duckdb'].rstrip(';')})").fetchall() == [(7, "north")]
    exec(info["pyiceberg"], names)
    assert names["scan"].to_arrow()["zone"].to_pylist() == ["north"]

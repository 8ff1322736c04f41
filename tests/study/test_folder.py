import multiprocessing
import os
from pathlib import Path

import pandas as pd
import pytest

from gpuants.study.folder import open_folder


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, newline="")


def publish(path, files, kind="run"):
    with open_folder(path, kind) as folder:
        write(folder.staging, files)
        folder.publish()
    return folder.notes


def contents(folder):
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {
        name: path.read_text()
        for name, path in found.items()
        if path.is_file() and not name.startswith(".gpuants")
    }


def test_all_of_an_earlier_run_s_files_go_and_the_user_s_stay(tmp_path):
    publish(tmp_path, {"a.csv": "1", "b.csv": "1", "figures/c.pdf": "1", "tables/d.tex": "1"})
    write(tmp_path, {"notes.txt": "mine", "figures/own.pdf": "mine"})
    assert publish(tmp_path, {"a.csv": "2"}) == []
    assert contents(tmp_path) == {"a.csv": "2", "notes.txt": "mine", "figures/own.pdf": "mine"}
    assert not (tmp_path / "tables").exists()


@pytest.mark.parametrize("why", ["made", "edited", "added", "read"])
def test_a_folder_of_parquet_files_is_kept_or_replaced_whole(tmp_path, why):
    own = {"labels.parquet/a": "1", "labels.parquet/b": "1"}
    if why != "made":
        publish(tmp_path, {"labels.parquet/c": "0"})
        assert publish(tmp_path, own) == [] and contents(tmp_path) == own
    own |= {"edited": {"labels.parquet/a": "x"}, "added": {"labels.parquet/c": "x"}}.get(why, {})
    write(tmp_path, own)
    with open_folder(tmp_path, "run") as folder:
        folder.inputs += [tmp_path / "labels.parquet"] if why == "read" else []
        write(folder.staging, {"labels.parquet/a": "2", "labels.parquet/d": "2"})
        assert folder.reword("labels.parquet has it") == "labels_2.parquet has it"
        folder.publish()
    assert contents(tmp_path) == own | {"labels_2.parquet/a": "2", "labels_2.parquet/d": "2"}
    assert folder.notes == ["Your own labels.parquet is kept, so the new one is labels_2.parquet."]


def test_a_file_that_the_user_made_or_edited_keeps_its_name(tmp_path):
    publish(tmp_path, {"a.csv": "1"})
    own = {"a.csv": "edited", "b.csv": "mine", "figures": "a file"}
    write(tmp_path, own)
    for text in "23":
        notes = publish(tmp_path, dict.fromkeys(["a.csv", "b.csv", "b_2.csv", "figures/c"], text))
        new = dict.fromkeys(["a_2.csv", "b_3.csv", "b_2.csv", "figures_2/c"], text)
        assert contents(tmp_path) == own | new
    assert notes[0] == "Your own a.csv is kept, so the new one is a_2.csv."


@pytest.mark.parametrize("n_moves", range(4))
def test_a_move_that_fails_leaves_the_earlier_run_whole(tmp_path, monkeypatch, n_moves):
    publish(tmp_path, {"a": "1", "b": "1"})
    replace, moves = Path.replace, []

    def fail_once(source, target):
        if target.name != "manifest.json":
            moves.append(source)
            if len(moves) == n_moves + 1:
                raise PermissionError
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", fail_once)
    with pytest.raises(PermissionError):
        publish(tmp_path, {"a": "2", "c": "2"})
    assert contents(tmp_path) == {"a": "1", "b": "1"}
    publish(tmp_path, {"c": "3"})
    assert contents(tmp_path) == {"c": "3"}


def die_while_writing(path):
    with open_folder(path, "run") as folder:
        write(folder.staging, {"half": "1"})
        os._exit(9)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_command_leaves_no_lock_and_no_half_file(tmp_path):
    killed = multiprocessing.get_context("fork").Process(target=die_while_writing, args=[tmp_path])
    killed.start()
    killed.join()
    assert killed.exitcode == 9
    publish(tmp_path, {"a": "2"})
    assert contents(tmp_path) == {"a": "2"}


def test_a_folder_in_use_is_refused(tmp_path):
    with open_folder(tmp_path, "sweep") as first:
        write(first.staging, {"a": "1"})
        with pytest.raises(ValueError, match="another gpuants command is using"):
            publish(tmp_path, {"a": "2"}, "sweep")
        first.publish()
    assert contents(tmp_path) == {"a": "1"}


def test_a_folder_without_a_manifest_gives_up_only_what_an_old_release_wrote(tmp_path):
    table = pd.DataFrame({"method": ["acoc"], "ARI": [1]})
    page = '<!doctype html>\n<html lang="en"><head><style>\nbody{font:16px/1.5 system-ui}'
    old = {
        "results.csv": "method,data,seed,error,overrides\n",
        "report.html": page + table.to_html(index=False),
        "summary.csv": table.to_csv(index=False, lineterminator="\n"),
    }
    own = {"ranking.csv": "team,points\n", "findings.csv": "what,where\n", "clusters.png": "mine"}
    write(tmp_path, old | own)
    with pytest.raises(ValueError, match="holds the results of a sweep"):
        publish(tmp_path, {"report.html": "new"})
    publish(tmp_path, {"results.csv": "new"}, "sweep")
    assert contents(tmp_path) == own | {"results.csv": "new"}

"""The `hsimamba` command, and the API functions that it calls."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from hsimamba_plugin import api
from hsimamba_plugin.cli import main
from support import factories, sensor_products, trained_model

TRAIN = "train a.tif -t labels.gpkg -f code -m new.hsimamba --folds 0"
CLASSIFY = "classify a.tif -m model.hsimamba"

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained_model.write_model("model.hsimamba")
    trained_model.write_scene("a.tif")
    trained_model.write_labels("labels.gpkg")
    factories.write_raster("truth.tif", factories.make_scene()[1])


@pytest.fixture
def run_command(capsys):
    """A function that runs a command line in this process, and returns its stdout and stderr."""

    def run(command_line, expected_status=0):
        assert main(command_line.split()) == expected_status
        return capsys.readouterr()

    return run


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_train_classify_and_assess_agree(run_command):
    stdout, stderr = run_command(
        f"{TRAIN} --name-field name --validation truth.tif --map first.tif --confidence"
        " --report report.html --json"
    )
    results = json.loads(stdout)
    assert results["overall_accuracy"] > 0.9
    assert results["report"] == "report.html"
    assert "Training on 108 pixels" in stderr
    assert "\r" not in stderr  # no progress bar without a terminal
    assert factories.read_raster("first_confidence.tif").mean() > 0.5

    assert run_command("classify a.tif -m new.hsimamba -o second.tif -q") == ("second.tif\n", "")
    assert (factories.read_raster("second.tif") == factories.read_raster("first.tif")).all()

    stdout, _ = run_command("assess second.tif -r truth.tif --matrix matrix.csv")
    expected_accuracy = round(trained_model.compute_agreement("second.tif"), 4)
    assert f"overall accuracy: {expected_accuracy}\n" in stdout
    assert trained_model.CLASS_NAMES[2] in Path("matrix.csv").read_text(encoding="utf-8")


def test_classify_lists_failures_last_and_exits_with_1(run_command):
    stdout, stderr = run_command("classify missing.tif a.tif -m model.hsimamba -o maps", 1)

    assert stdout == "maps/a_map.tif\n"
    assert stderr.splitlines()[-2] == "1 classified, 0 skipped, 1 failed."
    assert stderr.splitlines()[-1].startswith("hsimamba: missing.tif failed: Cannot open")


@pytest.mark.parametrize(
    ("flag", "expected_status"), [("", "skipped"), ("--no-resume", "classified")]
)
def test_classify_resumes_unless_disabled(run_command, flag, expected_status):
    run_command(f"{CLASSIFY} -o maps")

    stdout, _ = run_command(f"{CLASSIFY} -o maps --json {flag}")

    (scene,) = json.loads(stdout)["scenes"]
    assert list(scene) == ["image", "status", "maps", "error", "fit"]
    assert scene["status"] == expected_status


def test_import_writes_image_with_wavelengths(run_command, tmp_path):
    product = sensor_products.write_enmap(tmp_path).path
    assert "product: EnMAP L2A\n" in run_command(f"info {product}").out

    run_command(f"import {product} -o enmap.tif")

    image = json.loads(run_command("info enmap.tif --json").out)
    assert (image["width"], image["height"], image["bands"]) == (30, 20, 8)
    assert image["wavelength_range_nm"] == pytest.approx([418.2, 2445.3])


def test_info_prints_classes_and_layers_as_tables(run_command):
    assert f"  2  {trained_model.CLASS_NAMES[2]}  #" in run_command("info model.hsimamba").out
    assert "  labels  3  code, name\n" in run_command("info labels.gpkg").out


@pytest.mark.parametrize(
    ("command_line", "expected_texts"),
    [
        (TRAIN.replace("-f code", ""), ["hsimamba: --field: ", "Its fields are: code, name"]),
        (TRAIN.replace("code", "kind"), ["--training labels.gpkg, --field kind: ", "no field"]),
        (f"{TRAIN} --validation labels.gpkg --validation-field id", ["--validation-field id: "]),
        (TRAIN.replace("labels", "missing"), ["missing.gpkg"]),
        (TRAIN.replace("new.hsimamba", "labels.gpkg"), ["also an input"]),
        (f"{TRAIN} --confidence", ["hsimamba: --map: ", "require a class map"]),
        (f"{TRAIN} --patch-size 0", ["hsimamba: --patch-size 0: ", "1 or more"]),
        ("classify a.tif -m a.tif -o maps", ["not an HSIMamba model"]),
        (f"{CLASSIFY} -o map.png", ["hsimamba: --output map.png: ", "GeoTIFF"]),
        (f"{CLASSIFY} -o maps --extent 5 5 1 1", ["--extent 5.0 5.0 1.0 1.0: The extent is empty"]),
        (f"{CLASSIFY} -o maps --min-confidence 50 -q", ["--min-confidence 50.0: ", "from 0 to 1"]),
        (f"{CLASSIFY} -o map.tif --mask .", ["a.tif failed: --mask .: ", "none has its name"]),
        ("import a.tif -o b.tif", ["a.tif"]),
        ("info missing.tif", ["No such file"]),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(
    run_command, command_line, expected_texts
):
    files_before = trained_model.snapshot_directory(".")

    stdout, stderr = run_command(command_line, expected_status=1)

    assert stdout == ""
    assert stderr.count("\n") == 1
    for text in expected_texts:
        assert text in stderr
    assert trained_model.snapshot_directory(".") == files_before


@pytest.mark.parametrize("command_line", ["", "fly", "classify a.tif", f"{TRAIN} --seed x"])
def test_invalid_usage_exits_with_2(command_line):
    with pytest.raises(SystemExit, match="2"):
        main(command_line.split())


@pytest.mark.parametrize(
    "arguments", ["classify {product} -o maps", "train {product} -t {product}"]
)
def test_error_hint_names_subcommand_for_raw_product(run_command, tmp_path, arguments):
    product = sensor_products.write_enmap(tmp_path).path

    _, stderr = run_command(f"{arguments.format(product=product)} -m model.hsimamba", 1)

    assert "`hsimamba import`" in stderr
    assert "Toolbox" not in stderr


def test_verbose_logs_debug_messages_for_that_run_only(run_command):
    verbose_stderr = run_command(f"{CLASSIFY} -o maps --no-resume --verbose").err
    default_stderr = run_command(f"{CLASSIFY} -o maps --no-resume").err

    for pattern in (r"geo\.image\.reader\] a\.tif", r"engine\.service[\w.]*\] numpy"):
        assert re.search(pattern, verbose_stderr)
        assert not re.search(pattern, default_stderr)


def test_help_info_and_assess_run_without_torch_qgis_and_dask():
    process = run_python(
        "import sys; sys.modules.update(torch=None, qgis=None, distributed=None)\n"
        "from hsimamba_plugin.cli import main\n"
        "assert main('info model.hsimamba'.split()) == main('info a.tif'.split()) == 0\n"
        "assert main('assess truth.tif -r labels.gpkg -f code --report r.html'.split()) == 0\n"
        "main(['classify', '--help'])"
    )

    assert process.returncode == 0, process.stderr
    assert "--scheduler" in process.stdout


def test_missing_gdal_prints_one_line():
    process = run_python(
        "import sys; sys.modules['osgeo'] = None\n"
        "from hsimamba_plugin.cli import main; sys.exit(main(['info', 'a.tif']))"
    )

    assert process.returncode == 1
    assert process.stderr.count("\n") == 1
    assert "GDAL's Python bindings are missing" in process.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_exits_with_130_and_writes_nothing(signal_number):
    files_before = trained_model.snapshot_directory(".")
    controller_fd, terminal_fd = pty.openpty()
    termios.tcsetwinsize(terminal_fd, (24, 100))
    arguments = f"{TRAIN} --epochs 100000 --map out/map.tif".split()

    command = [sys.executable, "-m", "hsimamba_plugin", *arguments]
    with subprocess.Popen(command, stderr=terminal_fd) as process:
        os.close(terminal_fd)
        stderr = b""
        while not (b"Training on" in stderr and b"% |" in stderr):  # the log and the progress bar
            stderr += os.read(controller_fd, 4096)
        process.send_signal(signal_number)
    os.close(controller_fd)

    assert process.returncode == 130
    assert trained_model.snapshot_directory(".") == files_before


def test_api_accepts_path_objects(tmp_path):
    maps = api.classify(tmp_path / "a.tif", Path("model.hsimamba"), tmp_path / "map.tif")
    scores = api.assess(Path(maps.classes), Path("truth.tif"))

    assert maps == api.MapPaths(str(tmp_path / "map.tif"))
    assert scores.overall_accuracy == pytest.approx(trained_model.compute_agreement(maps.classes))


@pytest.mark.parametrize(
    ("image", "options", "expected_pattern"),
    [
        ("truth.tif", {}, "1 band"),
        ("a.tif", {"device": "tpu"}, "^device='tpu': .*auto, cpu, gpu"),
    ],
)
def test_api_classify_raises_user_error_for_invalid_input(image, options, expected_pattern):
    with pytest.raises(api.UserError, match=expected_pattern):
        api.classify(image, "model.hsimamba", "map.tif", **options)


def test_api_classify_preserves_options_of_scene_error():
    with pytest.raises(api.UserError) as raised:
        api.classify("a.tif", "model.hsimamba", "map.tif", mask=".")

    assert raised.value.options == {"mask": ["."]}

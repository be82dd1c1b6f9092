"""Train on Indian Pines and classify it, through qgis_process."""

import json
import subprocess
import sys
from pathlib import Path

from hsimamba_plugin.workflows.example import copy_example

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    """Write the example and its results to demo/, and print the accuracy."""
    output_directory = ROOT / "demo"
    image, labels = copy_example(output_directory)
    parameters = {
        "INPUT": image,
        "TRAINING": f"{labels}|layername=training",
        "VALIDATION": f"{labels}|layername=validation",
        "CLASS_FIELD": "code",
        "OUTPUT": output_directory / "map.tif",
        "OUTPUT_CONFIDENCE": output_directory / "confidence.tif",
        "OUTPUT_MODEL": output_directory / "model.hsimamba",
        "OUTPUT_REPORT": output_directory / "report.html",
    }
    print("Training on Indian Pines and classifying it with qgis_process...", file=sys.stderr)
    command = [ROOT / "dev", "process", "--json", "run", "hsimamba:trainandclassify", "--"]
    command += [f"{name}={value}" for name, value in parameters.items()]
    process = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if process.returncode:
        sys.exit(f"{process.stdout}qgis_process failed.")
    results = json.loads(process.stdout)["results"]
    print(f"Overall accuracy: {100 * results['OVERALL_ACCURACY']:.1f} % on the validation polygons")
    print(f"Average accuracy: {100 * results['AVERAGE_ACCURACY']:.1f} %")
    print(f"Kappa:  {results['KAPPA']:.3f}")
    print(f"Map:    {results['OUTPUT']}")
    print(f"Report: {results['OUTPUT_REPORT']}")
    print(f"Model:  {results['OUTPUT_MODEL']}")


if __name__ == "__main__":
    main()

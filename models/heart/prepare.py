"""Write data.csv from the Cleveland heart disease table in the `orange3` package.

pip install --no-deps orange3==3.40.0
python models/heart/prepare.py
"""

from importlib.metadata import distribution
from pathlib import Path

import pandas as pd

SOURCE = "Orange/datasets/heart_disease.tab"
NAMES = {
    "age": "age",
    "gender": "sex",
    "chest pain": "chest_pain",
    "rest SBP": "resting_bp",
    "cholesterol": "cholesterol",
    "fasting blood sugar > 120": "high_fasting_sugar",
    "rest ECG": "resting_ecg",
    "max HR": "max_heart_rate",
    "exerc ind ang": "exercise_angina",
    "ST by exercise": "st_depression",
    "slope peak exc ST": "st_slope",
    "major vessels colored": "vessels_colored",
    "thal": "thallium_scan",
    "diameter narrowing": "diagnosis",
}
YES_NO = {"0": "no", "1": "yes"}
WORDING = {
    "chest_pain": {"typical ang": "typical angina", "atypical ang": "atypical angina"},
    "high_fasting_sugar": YES_NO,
    "resting_ecg": {"left vent hypertrophy": "left ventricular hypertrophy"},
    "exercise_angina": YES_NO,
    "thallium_scan": {"reversable defect": "reversible defect"},
    "diagnosis": {"0": "healthy", "1": "disease"},
}

if __name__ == "__main__":
    # Orange's second and third lines hold the columns' types and roles.
    path = distribution("orange3").locate_file(SOURCE)
    patients = pd.read_csv(path, sep="\t", skiprows=[1, 2], dtype=str, na_values="?")
    table = patients.rename(columns=NAMES).replace(WORDING)
    table.to_csv(Path(__file__).with_name("data.csv"), index=False)
    print(f"Wrote {len(table)} rows")

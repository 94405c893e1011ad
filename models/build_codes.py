"""Rebuild the bundled models' lists of codes: `python models/build_codes.py value-sets.csv.gz`.

The input has the columns value_set, oid, system, code and display, from the value sets of
github.com/cqframework/ecqm-content-qicore-2024. Rows of a list that have another source are kept.
"""

import sys
from pathlib import Path

import pandas as pd

STATINS = "(Low|Moderate|High) Intensity Statin Therapy"
DIABETES = ("Diabetes|Type 1 Diabetes", "snomed", "", "")
# By list: the value sets' names, the system, and patterns of the displays to keep and to leave out.
# ICD-10 and ATC are hierarchies, so their lists are a few prefixes in the spec.
LISTS = {
    "ascvd/codes/diabetes": [DIABETES],
    "cvd/codes/diabetes": [DIABETES],
    "ascvd/codes/known_cvd": [
        (
            "Cerebrovascular Disease Stroke or TIA|(Ischemic|Hemorrhagic) Stroke|Heart Failure"
            "|(Initial )?Myocardial Infarction|Coronary Artery Disease No MI|Stable and Unstable"
            " Angina|Ischemic Heart Disease or Related Diagnoses|Atherosclerosis and Peripheral"
            " Arterial Disease",
            "snomed",
            "",
            "stage B|anomalous|arising from|coronary sinus",
        )
    ],
    "ascvd/codes/revascularisation": [
        ("CABG Surgeries|PCI|Percutaneous Coronary Intervention", "snomed", "", ""),
        ("Carotid Intervention", "snomed", "endarterectomy|angioplasty|stent", ""),
    ],
    "ascvd/codes/statins": [(f"{STATINS}|Statin Allergen", "rxnorm|snomed", "", "")],
    "ascvd/codes/high_dose_statins": [("High Intensity Statin Therapy", "rxnorm", "", "")],
    "ascvd/codes/ezetimibe": [(STATINS, "rxnorm", "ezetimibe", "")],
    "ascvd/codes/pressure_drugs": [
        (
            "Pharmacologic Therapy for Hypertension|Antihypertensives|ACE Inhibitor or ARB or"
            " ARNI( Ingredient)?|Beta Blocker Therapy( for LVSD)?",
            "rxnorm",
            "",
            "",
        )
    ],
    "ascvd/codes/smoker": [("Tobacco User", "snomed", "smoke[rs]|rolls", "")],
    "ascvd/codes/non_smoker": [
        ("Tobacco Non User", "snomed", "smoke[rd]|^(Ex-)?tobacco (non-)?user|used tobacco", "")
    ],
    "ascvd/codes/pregnancy": [
        ("Pregnancy|Pregnancy Obstetric or Maternal Diagnoses|Pregnant State", "snomed", "", "mole")
    ],
    "ascvd/codes/palliative": [
        (
            "Palliative (Care Diagnosis|Care Intervention|or Hospice Care)|Hospice (Care"
            " Ambulatory|Diagnosis|Status)",
            "snomed",
            "",
            "referral|comfort measures",
        )
    ],
    "ascvd/codes/muscle_damage": [
        ("Statin Associated Muscle Symptoms|Rhabdomyolysis", "snomed", "", "crush")
    ],
    "ascvd/codes/liver_disease": [
        ("(Chronic )?Liver Disease", "snomed", "cirrhosis|(hepatic|liver) failure", "")
    ],
}


def main(path: str) -> None:
    table = pd.read_csv(path, dtype=str).assign(source=lambda rows: "eCQM " + rows.oid)
    for name, recipes in LISTS.items():
        file = Path(__file__).parent / f"{name}.csv"
        found = [
            table[
                table.value_set.str.fullmatch(value_sets)
                & table.system.str.fullmatch(system)
                & table.display.str.contains(kept.replace("(", "(?:"), case=False)
                & ~table.display.str.contains(left_out.replace("(", "(?:") or "^$", case=False)
            ]
            for value_sets, system, kept, left_out in recipes
        ]
        others = pd.read_csv(file, dtype=str).query("not source.str.startswith('eCQM 2')")
        rows = pd.concat([*found, others])[["system", "code", "source"]]
        rows = rows.drop_duplicates(["system", "code"]).sort_values(["source", "system", "code"])
        rows.to_csv(file, index=False, lineterminator="\n")
        print(f"{name}: {len(rows):,} codes")


if __name__ == "__main__":
    main(*sys.argv[1:])

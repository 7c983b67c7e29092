"""Treloar's (1974) enzyme kinetics measurements, as in R's `Puromycin`."""

import pandas as pd


def read_puromycin(shared_data):
    return pd.read_csv(shared_data / "r-models" / "puromycin.csv")


def add_untreated_rows(treated):
    concentrations = treated["conc"].tolist()[:-1]
    untreated = pd.DataFrame(
        {"conc": concentrations, "rate": [67, 51, 84, 86, 98, 115, 131, 124, 144, 158, 160]}
    )
    return pd.concat(
        [treated.assign(state="treated"), untreated.assign(state="untreated")], ignore_index=True
    )

"""Forecasts of a series: its history per period, the candidate models, and their backtests."""

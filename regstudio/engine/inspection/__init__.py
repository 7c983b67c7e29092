"""Model explanations: importance, partial dependence, Shapley values and what-if analysis."""

"""The stages that separate a table from its surroundings, in text files and worksheets alike."""

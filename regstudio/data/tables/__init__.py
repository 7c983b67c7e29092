"""Operations that make a new table from others: append, join, aggregate, reshape and recode."""

"""Maiettini, Pasquale, Rosasco and Natale, IROS 2018. The modules follow the mathematics."""

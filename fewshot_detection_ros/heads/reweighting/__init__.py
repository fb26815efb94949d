"""Kang, Liu, Wang, Yu, Feng and Darrell, ICCV 2019, with regions in place of a grid."""

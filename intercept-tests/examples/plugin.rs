//! A library that has the feature, for a program that was not linked with it.

use vstd as _;

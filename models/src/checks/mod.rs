mod park;

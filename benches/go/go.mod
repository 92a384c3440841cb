module on-go

go 1.22

;;import"a"as b;import "c"
workload w{ranks=1;;phase p{}phase q{}x.y=-1}workload v extends w{}let z=1
workload u { import "a" }
	last	=	1
import "std/warehouse/rm1"
import "std/warehouse/rm2"
import "std/warehouse/rm3"

# The three recommendation jobs at once, on one table. About 40% of its bytes serve 80% of their traffic.
workload combo { jobs = [rm1, rm2, rm3] }

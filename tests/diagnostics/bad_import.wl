import "std/accelerator"
import "no_such_file"

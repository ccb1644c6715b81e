[(block) (list) (arguments) (match)] @fold

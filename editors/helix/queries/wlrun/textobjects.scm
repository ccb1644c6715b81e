(block body: (body) @class.inside) @class.around
(arguments (_) @parameter.inside)
(comment) @comment.inside
(comment)+ @comment.around

if exists('b:current_syntax')
  finish
endif
scriptencoding utf-8

" `npm run words` fills in these lists.
let s:kinds = 'accelerator\|cluster\|column\|dataset\|division\|model\|phase\|rule\|rules\|service\|storage\|workload'
let s:subjects = 'dataset\|phase\|series\|workload'
let s:fields = 'accelerator\|after\|aggregators\|all_reduce\|arrays\|arrivals\|background\|backing\|bandwidth\|barrier\|batch\|block\|buffer\|cache\|capacity\|caveat\|chunk_shape\|cites\|cluster\|column_layout\|column_order\|compress_ratio\|compression\|compute\|concurrency\|continues\|copy\|cores\|count\|coverage\|credentials\|data_parallel\|datasync\|decode\|decoded_size\|dedup_ratio\|default_data\|delete\|deliver\|depth\|devices\|directories\|duration\|each\|encryption\|endpoints\|epochs\|every\|existing\|experts\|ffn\|file_size\|files\|first_request\|folders\|footer_request\|forget_after\|format\|fsync\|handover\|head_size\|header\|heads\|hidden\|hosts\|interconnect\|io\|iops\|jobs\|keep\|kms_key\|kv_heads\|latency\|layers\|layout\|leaves_only\|length\|link\|link_shared_by\|list\|load\|max_p99\|max_size\|may_change\|memory\|message\|min_au\|min_workers\|mix\|mkdir\|mlpstorage\|names\|network\|on_error\|open\|open_latency\|open_sync\|optimizer\|order\|otherwise\|parameters\|part_size\|partitions\|path\|pause\|persistent_workers\|pipeline_parallel\|popularity\|prefetch\|prefill\|preprocess\|preprocess_sleeps\|ranks\|rate\|read\|read_ahead\|readers\|receive_rate\|references\|region\|rename\|replicas\|request\|requester_pays\|require\|reshuffle\|retries\|rules\|sample_size\|sample_sizes\|sample_time\|samples_per_chunk\|samples_per_file\|samples_per_shard\|save\|scale_every\|scope\|score\|seed\|sent_size\|served_by\|shape\|share\|shift\|size\|size_weights\|skip_lines\|slowdown\|staging\|startup\|stat\|steps\|storage\|stragglers\|stream_seed\|suggest\|sync_every\|tensor_parallel\|think\|threads\|tied_embeddings\|timeout\|times\|to\|transform\|tree_branches\|tree_depth\|type\|upload_concurrency\|url\|users\|verify_tls\|virtual_hosted\|vocab\|warmup\|weights\|weights_of\|when\|workers\|write\|write_bandwidth\|writers\|zero'
let s:words = 'adios2\|all\|anonymous\|arrow\|at_start\|auto\|bf16\|bfloat16\|buffered\|cold\|cold_once\|contiguous\|count\|csv\|cuda\|declared\|direct\|distributed\|dlio\|dlio_exact\|dsse_kms\|emulated\|environment\|even\|fail\|flat\|float16\|float32\|float64\|fp16\|fp32\|fp64\|fp8\|full\|gds\|gzip\|hdf5\|host\|indexed_binary\|instance\|instant\|int16\|int32\|int64\|int8\|jpeg\|jsonl\|keep\|lmdb\|lz4\|map\|mds\|mmap\|mpiio\|none\|npy\|npz\|orc\|parquet\|per_file\|per_sample\|per_unit\|png\|popular\|random\|raw\|ready\|round_robin\|safetensors\|shared\|slices\|snappy\|sse_c\|sse_kms\|sse_s3\|strict\|tfrecord\|torch_save\|uint16\|uint32\|uint64\|uint8\|unlimited\|verify\|webdataset\|whole\|writers\|zarr\|zstd'
let s:functions = 'all\|any\|ceil\|count\|floor\|hot\|keep\|lognormal\|max\|mean\|min\|mod\|mpiio\|normal\|record\|skip\|some\|stdev\|sum\|uniform\|zipf'
let s:stages = 'blocks\|chunks\|coalesce\|draw\|group\|interleave\|pack\|partitions\|repeat\|reverse\|samples\|select\|shard\|shuffle\|skip\|slice\|stride\|take\|tree'
let s:kernels = 'boxcox\|bucketize\|clamp\|first\|hash\|intersect\|logit\|ngram\|one_hot'
let s:units = 'B\|GB\|GiB\|KB\|KiB\|MB\|MiB\|PB\|PiB\|TB\|TiB\|epoch\|epochs\|h\|host\|hosts\|kB\|min\|ms\|ns\|s\|step\|steps\|us\|µs\|μs'

" Many words are in several lists, so each is matched by its place. Of two matches, the later one wins.
function! s:Match(group, before, words, after, options) abort
  execute 'syntax match' a:group '"' . a:before . '\<\%(' . a:words . '\)\>' . a:after . '"' a:options
endfunction

syntax case match
syntax iskeyword @,48-57,_,181,192-255

syntax match wlrunOperator "[-+*/<>=]\|[!<>=]=\|=>"
call s:Match('wlrunWord', '\.\@1<!', s:words . '\|_', '', '')
call s:Match('wlrunFunction', '', s:functions, '\ze\s*(', '')
syntax match wlrunLabel "\<\k\+\ze\s*:"
call s:Match('wlrunField', '', s:fields, '\ze\s*=[=>]\@!', '')

call s:Match('wlrunKind', '\%(\%(^\|[{};]\)\s*\)\@80<=', s:kinds, '\ze\s\+\%(\%(and\|or\|not\|in\)\>\)\@!\k',
      \ 'nextgroup=wlrunName skipwhite')
syntax match wlrunName "\k\+\%(\.\k\+\)*" contained nextgroup=wlrunFor skipwhite
syntax match wlrunFor "for\>" contained nextgroup=wlrunSubject skipwhite
call s:Match('wlrunSubject', '', s:subjects, '', 'contained')

syntax match wlrunPipe "|" nextgroup=wlrunStage skipwhite skipempty
call s:Match('wlrunStage', '', s:stages . '\|' . s:kernels, '', 'contained')

syntax match wlrunNumber "\<\d\+\%(_\d\+\)*\%(\.\d\+\%(_\d\+\)*\)\=\%([eE][-+]\=\d\+\)\=" nextgroup=wlrunUnit skipwhite
execute 'syntax match wlrunUnit "%\|/s\>\|\%(' . s:units . '\)\>\%(/s\>\)\=" contained'

syntax keyword wlrunImport import as
syntax keyword wlrunKeyword let param nextgroup=wlrunVariable skipwhite
syntax match wlrunVariable "\k\+" contained
syntax keyword wlrunKeyword extends nextgroup=wlrunName skipwhite
syntax keyword wlrunKeyword match and or not in
syntax keyword wlrunBoolean true false
syntax keyword wlrunWord none

syntax match wlrunComment "#.*" contains=@Spell
syntax region wlrunString start=+"+ end=+"+ end=+$+ contains=wlrunInterpolation,wlrunEscape
syntax region wlrunInterpolation matchgroup=wlrunBrace start="{" end="}" end="$" contained contains=@wlrunValue
syntax region wlrunArms start="{" end="}" end="$" contained contains=@wlrunValue
syntax match wlrunEscape +{{\|}}\|\\["\\nt]+ contained
syntax cluster wlrunValue contains=wlrunOperator,wlrunWord,wlrunFunction,wlrunLabel,wlrunPipe,wlrunNumber
syntax cluster wlrunValue add=wlrunKeyword,wlrunBoolean,wlrunString,wlrunArms

highlight default link wlrunBoolean Boolean
highlight default link wlrunBrace Special
highlight default link wlrunComment Comment
highlight default link wlrunEscape SpecialChar
highlight default link wlrunField Identifier
highlight default link wlrunFor Keyword
highlight default link wlrunFunction Function
highlight default link wlrunImport Include
highlight default link wlrunKeyword Keyword
highlight default link wlrunKind Keyword
highlight default link wlrunLabel Identifier
highlight default link wlrunName Type
highlight default link wlrunNumber Number
highlight default link wlrunOperator Operator
highlight default link wlrunPipe Operator
highlight default link wlrunStage Function
highlight default link wlrunString String
highlight default link wlrunSubject Type
highlight default link wlrunUnit Type
highlight default link wlrunWord Constant

let b:current_syntax = 'wlrun'

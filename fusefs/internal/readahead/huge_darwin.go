package readahead

func adviseHugePages([]byte) {}

package hf

import "modelfs/formats/transform/hf/tokenizer"

var (
	tokenizerFiles = tokenizer.Files
	tokenID        = tokenizer.ID
	usedTokens     = tokenizer.Used
)

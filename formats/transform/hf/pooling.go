package hf

import (
	"modelfs/formats/blob"
)

// readPooling returns how an embedding model makes one vector of a text, as sentence-transformers
// calls it, or "" for another model.
func readPooling(s *settings) string {
	const key = "pooling_type"
	if !s.isSet(key) {
		return ""
	}
	mode, known := map[int64]string{1: "mean_tokens", 2: "cls_token", 3: "lasttoken"}[s.size(key, 0)]
	if !known {
		s.refuse(key, "but only pooling by the mean, the first token or the last can be translated")
	}
	return mode
}

// addPooling adds the files of sentence-transformers. Its vectors have length 1, as llama.cpp's do.
func addPooling(files map[string]blob.Blob, mode string, width int64) {
	files["modules.json"] = blob.Bytes(`[
  {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},
  {"idx": 1, "name": "1", "path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
  {"idx": 2, "name": "2", "path": "2_Normalize", "type": "sentence_transformers.models.Normalize"}
]
`)
	settings := config{"word_embedding_dimension": width, "pooling_mode_mean_tokens": false}
	settings["pooling_mode_"+mode] = true
	rendered, _ := settings.render() // numbers and flags always do
	files["1_Pooling/config.json"] = blob.Bytes(rendered)
}

package tokenizer

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

const sentencePieceName = "tokenizer.model"

// The numbers of fields, from sentencepiece_model.proto.
const (
	modelPiece      = 1
	modelTrainer    = 2
	modelNormalizer = 3

	pieceText  = 1
	pieceScore = 2
	pieceType  = 3

	trainerModelType     = 3
	trainerSpaceAsSuffix = 24

	normalizerCharacterMap = 2
	normalizerDummyPrefix  = 3
	normalizerEscapes      = 5

	bpeModelType = 2
)

// A field of a protocol buffer has a number or bytes.
type field struct {
	tag    protowire.Number
	number uint64
	bytes  []byte
}

func eachField(message []byte, visit func(field) error) error {
	for len(message) > 0 {
		tag, wireType, n := protowire.ConsumeTag(message)
		f := field{tag: tag}
		if n >= 0 {
			message = message[n:]
			switch wireType {
			case protowire.VarintType:
				f.number, n = protowire.ConsumeVarint(message)
			case protowire.Fixed32Type:
				var bits uint32
				bits, n = protowire.ConsumeFixed32(message)
				f.number = uint64(bits)
			case protowire.BytesType:
				f.bytes, n = protowire.ConsumeBytes(message)
			default:
				n = protowire.ConsumeFieldValue(tag, wireType, message)
			}
		}
		if n < 0 {
			return fmt.Errorf("it is damaged, or no model of SentencePiece: %w", protowire.ParseError(n))
		}
		message = message[n:]
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}

// parseSentencePiece returns the pieces of a tokenizer.model, and whether it puts a space before the text.
func parseSentencePiece(file []byte) (v vocabulary, prefixesSpace bool, err error) {
	isBPE, prefixesSpace := false, true
	var unsupported error
	readTrainer := func(f field) error {
		switch {
		case f.tag == trainerModelType:
			isBPE = f.number == bpeModelType
		case f.tag == trainerSpaceAsSuffix && f.number != 0:
			unsupported = errors.New("llama.cpp has nothing like its treat_whitespace_as_suffix")
		}
		return nil
	}
	// remove_extra_whitespaces is passed over, as it is by transformers' tokenizers for these models.
	readNormalizer := func(f field) error {
		switch {
		case f.tag == normalizerDummyPrefix:
			prefixesSpace = f.number != 0
		case f.tag == normalizerCharacterMap && len(f.bytes) > 0:
			unsupported = errors.New("it has a normalizer, such as nmt_nfkc, which llama.cpp would not apply")
		case f.tag == normalizerEscapes && f.number == 0:
			unsupported = errors.New("llama.cpp cannot do without escape_whitespaces")
		}
		return nil
	}
	hasNormalizer := false
	err = eachField(file, func(f field) error {
		switch f.tag {
		case modelPiece:
			return v.appendPiece(f.bytes)
		case modelTrainer:
			return eachField(f.bytes, readTrainer)
		case modelNormalizer:
			hasNormalizer = true
			return eachField(f.bytes, readNormalizer)
		}
		return nil
	})
	switch {
	case err != nil:
	case len(v.texts) == 0 || !hasNormalizer: // the settings come last
		err = errors.New("it is cut short, or no model of SentencePiece")
	case !isBPE:
		err = errors.New("it is not a BPE model, and only those are converted")
	default:
		err = unsupported
	}
	return v, prefixesSpace, err
}

func (v *vocabulary) appendPiece(message []byte) error {
	var text []byte
	var score float32
	pieceKind := uint64(normalToken)
	err := eachField(message, func(f field) error {
		switch f.tag {
		case pieceText:
			text = f.bytes
		case pieceScore:
			score = math.Float32frombits(uint32(f.number))
		case pieceType:
			pieceKind = f.number
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !utf8.Valid(text) || pieceKind < uint64(normalToken) || pieceKind > uint64(byteToken) {
		return fmt.Errorf("piece %d is not UTF-8, or has an unknown type", len(v.texts))
	}
	return v.put(len(v.texts), string(text), kind(pieceKind), score)
}

package pickle

import (
	"math"
	"math/bits"
	"slices"

	"modelfs/formats/internal/scan"
)

// The opcodes of protocols 1 to 5, named as in Python's pickletools.
const (
	opMark            = '('
	opStop            = '.'
	opPop             = '0'
	opPopMark         = '1'
	opDup             = '2'
	opInt             = 'I'
	opLong            = 'L'
	opBinInt          = 'J'
	opBinInt1         = 'K'
	opBinInt2         = 'M'
	opNone            = 'N'
	opBinFloat        = 'G'
	opBinPersID       = 'Q'
	opReduce          = 'R'
	opBinString       = 'T'
	opShortBinString  = 'U'
	opBinUnicode      = 'X'
	opBinBytes        = 'B'
	opShortBinBytes   = 'C'
	opAppend          = 'a'
	opAppends         = 'e'
	opBuild           = 'b'
	opGlobal          = 'c'
	opDict            = 'd'
	opList            = 'l'
	opTuple           = 't'
	opObj             = 'o'
	opEmptyDict       = '}'
	opEmptyList       = ']'
	opEmptyTuple      = ')'
	opBinGet          = 'h'
	opLongBinGet      = 'j'
	opBinPut          = 'q'
	opLongBinPut      = 'r'
	opSetItem         = 's'
	opSetItems        = 'u'
	opProto           = 0x80
	opNewObj          = 0x81
	opTuple1          = 0x85
	opTuple2          = 0x86
	opTuple3          = 0x87
	opNewTrue         = 0x88
	opNewFalse        = 0x89
	opLong1           = 0x8a
	opLong4           = 0x8b
	opShortBinUnicode = 0x8c
	opBinUnicode8     = 0x8d
	opBinBytes8       = 0x8e
	opEmptySet        = 0x8f
	opAddItems        = 0x90
	opFrozenSet       = 0x91
	opNewObjEx        = 0x92
	opStackGlobal     = 0x93
	opMemoize         = 0x94
	opFrame           = 0x95
	opByteArray8      = 0x96
)

const highestProtocol = 5

// A machine is the unpickler's state. As with its cursor, the first failure sticks.
type machine struct {
	*scan.Cursor
	at         int64 // where the current opcode is
	stack      []any
	marks      []int
	memo       memo
	arena      *Arena
	condense   func(*Object) any
	references []*Reference
	heldBytes  int
}

func (m *machine) step(opcode byte) {
	switch opcode {
	case opProto:
		if protocol := m.U8(); protocol > highestProtocol {
			m.Failf("its protocol is %d; modelfs reads up to %d", protocol, highestProtocol)
		}
	case opFrame:
		m.U64()
	case opMark:
		m.marks = append(m.marks, len(m.stack))
	case opPop:
		if len(m.stack) > m.floor() {
			m.pop()
		} else {
			m.popMark()
		}
	case opPopMark:
		m.popMark()
	case opDup:
		m.push(m.top())
	case opBinPut:
		m.remember(m.Uint(1))
	case opLongBinPut:
		m.remember(m.Uint(4))
	case opMemoize:
		m.remember(m.memo.length)
	case opAppend:
		m.appendItems(m.popN(1))
	case opAppends, opAddItems:
		m.appendItems(m.popMark())
	case opSetItem:
		m.setItems(m.popN(2))
	case opSetItems:
		m.setItems(m.popMark())
	case opDict:
		pairs := slices.Clone(m.popMark())
		m.push(&Dict{})
		m.setItems(pairs)
	case opBuild:
		m.build()
	default:
		m.push(m.value(opcode))
	}
}

// value carries out an opcode that leaves one new value on the stack.
func (m *machine) value(opcode byte) any {
	switch opcode {
	case opNone:
		return nil
	case opNewTrue, opNewFalse:
		return opcode == opNewTrue
	case opBinInt:
		return int64(int32(m.U32()))
	case opBinInt1:
		return int64(m.U8())
	case opBinInt2:
		return int64(m.U16())
	case opInt, opLong:
		return m.decimalInteger()
	case opLong1:
		return m.binaryInteger(m.Uint(1))
	case opLong4:
		return m.binaryInteger(m.Uint(4))
	case opBinFloat:
		return math.Float64frombits(bits.ReverseBytes64(m.U64())) // the one number that is big-endian
	case opShortBinString, opShortBinUnicode:
		return m.text(m.Uint(1))
	case opBinString, opBinUnicode:
		return m.text(m.Uint(4))
	case opBinUnicode8:
		return m.text(m.Uint(8))
	case opShortBinBytes:
		return m.span(m.Uint(1), false)
	case opBinBytes:
		return m.span(m.Uint(4), false)
	case opBinBytes8, opByteArray8:
		return m.span(m.Uint(8), false)
	case opBinGet:
		return m.recall(m.Uint(1))
	case opLongBinGet:
		return m.recall(m.Uint(4))
	case opEmptyDict:
		return m.arena.newDict()
	case opEmptyList, opEmptyTuple:
		return m.arena.newList(nil)
	case opEmptySet:
		return &Set{}
	case opList, opTuple:
		return m.arena.newList(m.popMark())
	case opTuple1, opTuple2, opTuple3:
		return m.arena.newList(m.popN(int(opcode-opTuple1) + 1))
	case opFrozenSet:
		return &Set{slices.Clone(m.popMark())}
	case opGlobal:
		return m.global(m.line(), m.line())
	case opStackGlobal:
		name := m.popText()
		return m.global(m.popText(), name)
	case opReduce, opNewObj:
		return m.call(nil)
	case opNewObjEx:
		return m.call(pointerTo[Dict](m, m.pop()))
	case opObj:
		items := slices.Clone(m.popMark())
		if len(items) > 0 {
			return &Object{Class: items[0], Args: items[1:]}
		}
		m.damaged("lacks a class")
	case opBinPersID:
		reference := &Reference{m.pop()}
		m.references = append(m.references, reference)
		return reference
	default:
		m.Failf("the opcode %#02x at byte %d is not one that torch.save writes; the file is damaged", opcode, m.at)
	}
	return nil
}

func (m *machine) damaged(how string) {
	m.Failf("the opcode at byte %d %s; the file is damaged", m.at, how)
}

const wrongOperand = "has an operand of the wrong type"

// pointerTo returns an operand of that type, or else fails and returns a stand-in.
func pointerTo[T any](m *machine, operand any) *T {
	if value, ok := operand.(*T); ok {
		return value
	}
	m.damaged(wrongOperand)
	return new(T)
}

func (m *machine) popText() string {
	text, ok := m.pop().(string)
	if !ok {
		m.damaged(wrongOperand)
	}
	return text
}

package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/types"
	"log"
	"math"
	"strings"
)

// portable is the target that writes Go. It takes the lanes one after another, and its operands are text.
type portable struct {
	strings.Builder
	names int
	// isSingle marks the parameters of the current function that are one vector.
	isSingle map[string]bool
	// tables holds the declarations of its tables, which follow it.
	tables  []string
	current string
}

func (p *portable) line(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (p *portable) newName(prefix string) string {
	p.names++
	return fmt.Sprint(prefix, p.names)
}

func (p *portable) let(format string, args ...any) string {
	name := p.newName("v")
	p.line("%s := %s", name, fmt.Sprintf(format, args...))
	return name
}

// function writes the exported function, which picks a kernel, and the portable one.
func (p *portable) function(k kernel) {
	private := unexported(k.name)
	p.line("\n// %s %s", k.name, strings.ReplaceAll(k.doc, "\n", "\n// "))
	p.line("func %s(%s) {", k.name, k.parameters)
	var arguments []string
	for _, parameter := range parametersOf(k) {
		switch parameter.typ {
		case "[]Vector":
			arguments = append(arguments, parameter.name+"[:len(x)]")
		case "[]float32":
			p.line("_ = %s[0]", parameter.name)
			fallthrough
		default:
			arguments = append(arguments, parameter.name)
		}
	}
	p.line("_ = x[0]")
	p.line("%sAt[cpulevel.Current()](%s)\n}\n", private, strings.Join(arguments, ", "))
	p.line("var %sAt = [cpulevel.AVX512 + 1]func(%s){%[1]sPortable}\n", private, k.parameters)

	p.current, p.names, p.tables = private, 0, nil
	p.isSingle = map[string]bool{}
	p.line("func %sPortable(%s) {", private, k.parameters)
	for _, parameter := range parametersOf(k) {
		p.isSingle[parameter.name] = parameter.typ == "*Vector"
	}
	p.line("for lane := range Lanes {")
	k.body(lane{p})
	p.line("}\n}\n%s", strings.Join(p.tables, "\n"))
}

type parameter struct{ name, typ string }

func parametersOf(k kernel) (parameters []parameter) {
	signature, err := parser.ParseExpr("func(" + k.parameters + ")")
	if err != nil {
		log.Fatal(err)
	}
	for _, field := range signature.(*ast.FuncType).Params.List {
		for _, name := range field.Names {
			parameters = append(parameters, parameter{name.Name, types.ExprString(field.Type)})
		}
	}
	return parameters
}

func (p *portable) constant(c float32) any {
	if c == 0 && math.Signbit(float64(c)) {
		return "minusZero"
	}
	return fmt.Sprintf("float32(%g)", c)
}

func (p *portable) parameter(name string) any { return name }

// The conversion around a product keeps the compiler from fusing it with a sum.
var portableOperations = map[operation]string{
	add: "%s + %s", subtract: "%s - %s", multiply: "float32(%s * %s)", divide: "float32(%s / %s)",
	squareRoot: "sqrt(%s)", magnitude: "abs(%s)", negate: "-%s", lesser: "lesser(%s, %s)", greater: "greater(%s, %s)",
	lowByte: "lowByte(%s)", roundAway: "roundAway(%s)",
	bound: "int32(%s)", nearest: "float32(min(max(Nearest(%s), %s), %s))",
	isLess: "%s < %s", isEqual: "%s == %s", isUnequal: "%s != %s", both: "%s && %s",
}

func (p *portable) apply(op operation, operands ...any) any {
	return p.let(portableOperations[op], operands...)
}

func (p *portable) search(v any, thresholds [15]float32) any {
	return p.let("search(%s, &%s)", v, p.table(thresholds))
}

func (p *portable) pick(table [16]float32, index any) any {
	return p.let("%s[%s&15]", p.table(table), index)
}

func (p *portable) table(contents any) string {
	name := p.newName(p.current + "Table")
	p.tables = append(p.tables, fmt.Sprintf("var %s = %#v", name, contents))
	return name
}

func (p *portable) declare(initial any, _ bool) any { return p.let("%s", initial) }
func (p *portable) read(variable any) any           { return variable }
func (p *portable) assign(variable, v any)          { p.line("%s = %s", variable, v) }

func (p *portable) element(array string, index any, offset int) string {
	switch {
	case p.isSingle[array]:
		return array + "[lane]"
	case index == nil:
		return fmt.Sprintf("%s[%d][lane]", array, offset)
	case offset == 0:
		return fmt.Sprintf("%s[%s][lane]", array, index)
	}
	return fmt.Sprintf("%s[%s+%d][lane]", array, index, offset)
}

func (p *portable) load(array string, index any, offset int) any {
	return p.let("%s", p.element(array, index, offset))
}

func (p *portable) store(array string, index any, offset int, v any) {
	p.assign(p.element(array, index, offset), v)
}

func (p *portable) branch(condition any, body func()) {
	p.line("if %s {", condition)
	body()
	p.line("}")
}

func (p *portable) skipUnless(condition any, body func()) { p.branch(condition, body) }

func (p *portable) loop(n int, body func(index any)) {
	index, end := p.newName("i"), "len(x)"
	if n > 0 {
		end = fmt.Sprint(n)
	}
	p.line("for %s := 0; %[1]s < %s; %[1]s++ {", index, end)
	body(index)
	p.line("}")
}

func (p *portable) loopOver(list string, body func(v any)) {
	v := p.newName("v")
	p.line("for _, %s := range %s {", v, list)
	body(v)
	p.line("}")
}

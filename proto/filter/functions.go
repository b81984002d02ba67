package filter

import (
	"math"
	"strings"

	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/keytext"
)

// function tests a String property against some text. It is false for a missing property, or one of another type.
type function struct {
	test       func(value, text string) bool
	isPrefix   bool
	name, text string
}

var functions = map[string]func(value, text string) bool{
	"startswith": strings.HasPrefix, "endswith": strings.HasSuffix, "contains": strings.Contains, "substringof": strings.Contains,
}

func (f *function) match(s Source) bool {
	value, ok := s.Lookup(f.name)
	return ok && value.Type() == entity.TypeString && f.test(value.Text(), f.text)
}

func (f *function) region(outcome bool) region {
	if !f.isPrefix || !isKey(f.name) {
		return uniform(true)
	}
	return keyRegion(f.name, keys.WithPrefix(keytext.AppendTextStart(nil, f.text, math.MaxInt)), equal, outcome)
}

// call reads a function's arguments.
func (p *parser) call(name token) (node, error) {
	f := &function{test: functions[name.text], isPrefix: name.is("startswith")}
	if f.test == nil {
		return nil, p.errorAt(name.offset, "there is no function %v; the functions are startswith, endswith, contains and substringof", name)
	}
	p.needs.Functions = true
	arguments := [...]func() error{
		func() (err error) {
			if p.token.kind != tokenWord {
				return p.expected("a property")
			}
			f.name = p.rules.Canonical(p.token.text)
			return p.advance()
		},
		func() error {
			if p.token.value.Type() != entity.TypeString {
				return p.expected("a string in single quotes")
			}
			f.text = p.token.value.Text()
			return p.advance()
		},
	}
	if name.is("substringof") {
		arguments[0], arguments[1] = arguments[1], arguments[0]
	}
	for _, step := range []func() error{p.advance, arguments[0], p.skip(tokenComma, `","`), arguments[1], p.skip(tokenClose, `")"`)} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (p *parser) skip(kind tokenKind, what string) func() error {
	return func() error {
		if p.token.kind != kind {
			return p.expected(what)
		}
		return p.advance()
	}
}

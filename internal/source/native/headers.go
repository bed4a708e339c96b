package native

import (
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/nolinger/nolinger/internal/document"
	"github.com/nolinger/nolinger/probe"
)

type headerList struct {
	headers []probe.Header
	files   *references
}

// decodeHeaders takes a map, or a list of "Name: value" or of name and value
// fields. A file field may stand in for a value.
func decodeHeaders(f document.Field, files *references) ([]probe.Header, error) {
	l := headerList{files: files}
	var err error
	if f.Value.Kind == document.List {
		err = f.Items(l.addItem)
	} else {
		err = f.Fields(nil, l.addField)
	}
	return l.headers, err
}

func (l *headerList) addItem(item document.Field) error {
	if item.Value.Has("name") || len(item.Value.Fields) > 1 {
		return l.addParts(item, probe.Header{}, "name", "value", "file")
	}
	if item.Value.Kind == document.Map {
		return item.Fields(nil, l.addField)
	}
	text, err := item.Text()
	if err != nil {
		return err
	}
	name, value, ok := strings.Cut(text, ":")
	if !ok {
		return item.Errorf(`expected "Name: value"`)
	}
	return l.add(item.Line, probe.Header{Name: strings.TrimSpace(name), Value: document.TrimBlanks(value)})
}

func (l *headerList) addField(f document.Field) error {
	if f.Value.Kind == document.Map {
		return l.addParts(f, probe.Header{Name: f.Key}, "value", "file")
	}
	value, err := f.Text()
	if err != nil {
		return err
	}
	return l.add(f.Line, probe.Header{Name: f.Key, Value: value})
}

func (l *headerList) addParts(f document.Field, h probe.Header, known ...string) error {
	err := f.Fields(known, func(f document.Field) (err error) {
		switch f.Key {
		case "name":
			h.Name, err = f.Word()
		case "value":
			h.Value, err = f.Text()
		case "file":
			h.File, err = l.files.file(f, holdsHeaderValue)
		}
		return err
	})
	if err != nil {
		return err
	}
	return l.add(f.Line, h)
}

func (l *headerList) add(line int, h probe.Header) error {
	switch {
	case !httpguts.ValidHeaderFieldName(h.Name):
		return document.Errorf(line, "headers: %q is not a header name", h.Name)
	case !httpguts.ValidHeaderFieldValue(h.Value):
		return document.Errorf(line, "headers: the value of %s holds a line break or control character", h.Name)
	case h.Value != "" && h.File != "":
		return document.Errorf(line, "headers: give %s a value or a file, not both", h.Name)
	}
	l.headers = append(l.headers, h)
	return nil
}

package native

import (
	"regexp/syntax"
	"strconv"
	"strings"

	"github.com/nolinger/nolinger/internal/source/document"
	"github.com/nolinger/nolinger/probe"
)

func decodeExpect(e *probe.Expect, f document.Field) error {
	addStatuses := func(f document.Field) error {
		text, err := f.Word()
		if err != nil {
			return err
		}
		for word := range strings.SplitSeq(text, ",") {
			statuses, ok := parseStatuses(word)
			if !ok {
				return f.Errorf("%q is not a status from 100 to 599, or a range such as 200-299 or 2xx", strings.TrimSpace(word))
			}
			e.Statuses = append(e.Statuses, statuses)
		}
		return nil
	}
	return f.Fields([]string{"status", "body"}, func(f document.Field) (err error) {
		switch {
		case f.Key == "body":
			e.Body, err = decodePattern(f)
		case f.Value.Kind != document.List:
			err = addStatuses(f)
		case f.Value.Len() == 0:
			err = f.Errorf("the list is empty, so nothing could pass")
		default:
			err = f.Items(addStatuses)
		}
		return err
	})
}

// parseStatuses reads 200, 200-299 or 2xx.
func parseStatuses(word string) (statuses probe.StatusRange, ok bool) {
	word = strings.ToLower(strings.TrimSpace(word))
	low, high, isRange := strings.Cut(strings.ReplaceAll(word, "–", "-"), "-")
	if class, isClass := strings.CutSuffix(word, "xx"); isClass {
		low, high = class+"00", class+"99"
	} else if !isRange {
		high = low
	}
	// What is not a number gives 0, which is out of range.
	statuses.Low, _ = strconv.Atoi(strings.TrimSpace(low))
	statuses.High, _ = strconv.Atoi(strings.TrimSpace(high))
	return statuses, statuses.Low >= 100 && statuses.Low <= statuses.High && statuses.High <= 599
}

func decodePattern(f document.Field) (string, error) {
	pattern, err := f.Word()
	if err != nil {
		return "", err
	}
	if _, err := syntax.Parse(pattern, syntax.Perl); err != nil {
		return "", f.Errorf("not a regular expression: %s", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	return pattern, nil
}

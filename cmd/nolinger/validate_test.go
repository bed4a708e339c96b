package main

import (
	"strings"
	"testing"

	"github.com/nolinger/nolinger/internal/source/files"
)

func TestListingIsPrintedLikeAnyJSON(t *testing.T) {
	for _, l := range []listing{
		{Probes: []listedProbe{}, Problems: []files.Problem{}},
		{Probes: []listedProbe{{Name: "a"}, {Name: "<\n>"}}, Problems: []files.Problem{{File: "b"}}},
	} {
		var got, want strings.Builder
		if err := printJSON(&want, l); err != nil {
			t.Fatal(err)
		}
		if err := printListingJSON(&got, l); err != nil || got.String() != want.String() {
			t.Errorf("got %v\n%s\nwant\n%s", err, &got, &want)
		}
	}
}

package kube

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient accepts what Kubernetes' own decoder does.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// skim decodes a few fields of a large text. encoding/json/v2 passes over the rest several times faster than Kubernetes' decoder.
func skim[T any](text []byte, fields *T) error { return json.Unmarshal(text, fields, lenient) }

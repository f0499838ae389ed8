// Package kopsowner marks the kops clusters and buckets that a run makes, finds them again, and removes them.
package kopsowner

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The keys of a mark, in the characters that every cloud allows.
const (
	runKey     = "phasegate-run"
	ownerKey   = "phasegate-owner"
	expiresKey = "phasegate-expires"
)

// Mark says whose a resource is, and when the janitor may take it.
type Mark struct {
	Run, Owner string
	Expires    time.Time
}

// labels are the mark as a cluster's cloud labels, or a bucket's tags.
func (m Mark) labels() map[string]string {
	return map[string]string{runKey: labelValue(m.Run), ownerKey: labelValue(m.Owner), expiresKey: strconv.FormatInt(m.Expires.Unix(), 10)}
}

// Pairs are the labels as KEY=VALUE, in order.
func (m Mark) Pairs() []string { return pairsOf(m.labels()) }

func pairsOf(labels map[string]string) (pairs []string) {
	for key, value := range labels {
		pairs = append(pairs, key+"="+value)
	}
	slices.Sort(pairs)
	return pairs
}

// MarkOf has no Run if the labels are not ours.
func MarkOf(labels map[string]string) Mark {
	mark := Mark{Run: labels[runKey], Owner: labels[ownerKey]}
	if seconds, err := strconv.ParseInt(labels[expiresKey], 10, 64); err == nil {
		mark.Expires = time.Unix(seconds, 0).UTC()
	}
	return mark
}

// IsOf reports whether a mark that was read from a resource is that run's.
func (m Mark) IsOf(run string) bool { return m.Run == labelValue(run) }

// labelValue keeps different values different, and leaves its own results as they are.
func labelValue(value string) string {
	const longest, kept = 63, 50
	if value == Slug(value, longest) && value != "" {
		return value
	}
	return strings.TrimPrefix(Slug(value, kept)+"-"+digest(value), "-")
}

var unsafe = regexp.MustCompile(`[^a-z0-9]+`)

// Slug fits text for a DNS label.
func Slug(value string, longest int) string {
	slug := unsafe.ReplaceAllString(strings.ToLower(value), "-")
	return strings.Trim(slug[:min(len(slug), longest)], "-")
}

func digest(value string) string { return fmt.Sprintf("%.5x", sha256.Sum256([]byte(value))) }

// ShortID stands for a run in names.
func ShortID(run string) string { return digest(labelValue(run)) }

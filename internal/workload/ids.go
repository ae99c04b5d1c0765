package workload

import (
	"cmp"
	"regexp"
	"strings"
)

// This file takes out of a name what differs from run to run.

// The least digits of a number that counts as an id. In the name of a job, "run 7" is
// the same as "run 8". Among services, "postgresql-14" is not "postgresql-15".
const (
	anyNumber  = 1
	longNumber = 4
)

// gap stands in for what was taken out, until the separators around it are tidied.
const gap = "\x00"

const (
	weekday = `(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?`
	month   = `(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?|oct(ober)?|nov(ember)?|dec(ember)?)`
)

var (
	uuid = regexp.MustCompile(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	date = regexp.MustCompile(`(?i)` +
		`((19|20)\d\d[-/._]\d\d?[-/._]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d|(19|20)\d{6,})([T _-]\d\d([:._-]?\d\d){1,2}(\.\d+)?(Z|[+-]\d\d:?\d\d)?)?|` +
		`\b(` + weekday + `,? )?(\d\d?[ -])?` + month + `([ -]+\d\d?,?)?( \d\d:\d\d:\d\d [a-z]{3,4})?[ -](19|20)\d\d\b`)
	word  = regexp.MustCompile(`(?i)(stage|step)[ _-]\d\d?\b|[\pL\d]+`)
	hexID = regexp.MustCompile(`(?i)^[0-9a-f]{7,}$`)
	stamp = regexp.MustCompile(`\d{6,}`)

	gaps     = regexp.MustCompile(`[-_ .:,#=+/]*\x00([-_ .:,#=+/]*\x00)*`)
	brackets = regexp.MustCompile(`[-_ ]*(\(\)|\[\]|\{\})`)
)

func ofJob(name string) string { return withoutIDs(name, anyNumber) }

func withoutIDs(name string, leastDigits int) string {
	if !strings.ContainsAny(name, digits) {
		return name
	}
	rest := date.ReplaceAllString(uuid.ReplaceAllString(name, gap), gap)
	rest = word.ReplaceAllStringFunc(rest, func(w string) string {
		isNumber := strings.Trim(w, digits) == ""
		if isNumber && len(w) >= leastDigits || !isNumber && hexID.MatchString(w) && strings.ContainsAny(w, digits) {
			return gap
		}
		return stamp.ReplaceAllString(w, gap)
	})
	if rest == name {
		return name
	}
	tidy := brackets.ReplaceAllString(gaps.ReplaceAllString(rest, ""), "")
	return cmp.Or(strings.Trim(tidy, "-_ .:,"), "unnamed")
}

const digits = "0123456789"

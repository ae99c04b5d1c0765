package metrictest

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"

	"jiffymon/metric"
)

// DiffStored returns how a snapshot from the history differs from the one that was served,
// beyond the precision that package history states. It returns nil if it does not.
func DiffStored(served, stored *metric.Snapshot) error {
	if !served.Time.Equal(stored.Time) {
		return fmt.Errorf("time: %v, and stored %v", served.Time, stored.Time)
	}
	var documents [2]map[string]any
	for i, s := range []*metric.Snapshot{served, stored} {
		text, err := json.Marshal(s)
		if err == nil {
			err = json.Unmarshal(text, &documents[i])
		}
		if err != nil {
			return err
		}
		delete(documents[i], "time")
	}
	return diff("", documents[0], documents[1])
}

func diff(path string, a, b any) error {
	switch a := a.(type) {
	case map[string]any:
		if b, ok := b.(map[string]any); ok && len(a) == len(b) {
			for key := range a {
				if err := diff(path+"."+key, a[key], b[key]); err != nil {
					return err
				}
			}
			return nil
		}
	case []any:
		if b, ok := b.([]any); ok && len(a) == len(b) {
			for i := range a {
				if err := diff(fmt.Sprintf("%s[%d]", path, i), a[i], b[i]); err != nil {
					return err
				}
			}
			return nil
		}
	case float64:
		if b, ok := b.(float64); ok && math.Abs(a-b) <= precision(path)+math.Abs(a)*1e-15 {
			return nil
		}
	}
	if reflect.DeepEqual(a, b) {
		return nil
	}
	return fmt.Errorf("%s: %.300v, and stored %.300v", path, fmt.Sprint(a), fmt.Sprint(b))
}

func precision(path string) float64 {
	switch {
	case strings.HasSuffix(path, "bytes"):
		return 0.5 // whole numbers are exact
	case strings.HasSuffix(path, "cores"):
		return 0.00002
	case strings.HasSuffix(path, "percent"):
		return 0.002
	}
	return 0.0005
}

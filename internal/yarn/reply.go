package yarn

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"jiffymon/metric"
)

// maxListed bounds the containers of one reply.
const maxListed = 50_000

// An allocation is what YARN has reserved for a container, or for the node's
// containers together.
type allocation struct {
	user                string
	vcores, memoryBytes metric.Value
}

// An amount is a positive number. Hadoop's JSON stack changed in 3.5, and
// releases differ in whether they quote one.
type amount struct{ metric.Value }

func (a *amount) UnmarshalJSON(data []byte) error {
	a.Value = metric.Absent(metric.Malformed)
	if n, err := strconv.ParseInt(string(bytes.Trim(data, `"`)), 10, 40); err == nil && n > 0 {
		a.Value = metric.Of(n)
	}
	return nil
}

// A word is a string. Jettison leaves the quotes off one that looks like a
// number, such as the user 1234.
type word string

func (w *word) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(w))
	}
	*w = word(data)
	return nil
}

// decodeContainers reads the reply for one container or for all. An empty list
// comes as null, "" or {}, and a list of one may come without its brackets.
func decodeContainers(data []byte) (map[string]allocation, error) {
	var reply struct{ Containers, Container json.RawMessage }
	if err := json.Unmarshal(data, &reply); err != nil {
		return nil, err
	}
	list, wrapper := reply.Container, reply.Containers
	switch {
	case bytes.HasPrefix(wrapper, []byte("{")):
		var inner struct{ Container json.RawMessage }
		if err := json.Unmarshal(wrapper, &inner); err != nil {
			return nil, err
		}
		list = inner.Container
	case bytes.HasPrefix(wrapper, []byte("[")):
		list = wrapper
	case wrapper == nil && list == nil && !bytes.Equal(bytes.TrimSpace(data), []byte("{}")):
		return nil, errors.New("it lists no containers")
	}

	found := map[string]allocation{}
	decoder := json.NewDecoder(bytes.NewReader(list))
	if bytes.HasPrefix(list, []byte("[")) {
		_, _ = decoder.Token() // the bracket
	} else if !bytes.HasPrefix(list, []byte("{")) {
		return found, nil
	}
	for listed := 0; decoder.More(); listed++ {
		if listed == maxListed {
			return nil, fmt.Errorf("it lists more than %d containers", maxListed)
		}
		var c struct {
			ID, User word
			VCores   amount `json:"totalVCoresNeeded"`
			MemoryMB amount `json:"totalMemoryNeededMB"`
		}
		if err := decoder.Decode(&c); err != nil {
			return nil, err
		}
		if containerID.MatchString(string(c.ID)) {
			found[string(c.ID)] = allocation{metric.Clean(string(c.User)), c.VCores.Value, c.MemoryMB.Mul(metric.Of(mebibyte))}
		}
	}
	return found, nil
}

// decodeCapacity reads the node's capacity, which the API calls "allocated".
func decodeCapacity(data []byte) (allocation, error) {
	var reply struct {
		NodeInfo *struct {
			VCores   amount `json:"totalVCoresAllocatedContainers"`
			MemoryMB amount `json:"totalPmemAllocatedContainersMB"`
		}
	}
	if err := json.Unmarshal(data, &reply); err != nil || reply.NodeInfo == nil {
		return allocation{}, cmp.Or(err, errors.New("it has no nodeInfo"))
	}
	return allocation{vcores: reply.NodeInfo.VCores.Value, memoryBytes: reply.NodeInfo.MemoryMB.Mul(metric.Of(mebibyte))}, nil
}

// decodeApplication reads the ResourceManager's reply about an application, or about its queue.
func decodeApplication(data []byte) (application, error) {
	var reply struct {
		Queue *word
		App   struct {
			Queue                 *word
			Name, ApplicationTags word
		}
	}
	err := json.Unmarshal(data, &reply)
	queue := cmp.Or(reply.Queue, reply.App.Queue)
	if err != nil || queue == nil {
		return application{}, cmp.Or(err, errors.New("it has no queue"))
	}
	a := application{queue: metric.Clean(string(*queue)), name: metric.Clean(string(reply.App.Name))}
	for tag := range strings.SplitSeq(string(reply.App.ApplicationTags), ",") {
		if name, ok := strings.CutPrefix(tag, metric.LabelWorkload+"="); ok {
			a.workload = metric.Clean(name)
		}
	}
	return a, nil
}

// decodeState reads whether a ResourceManager is ACTIVE, STANDBY, INITIALIZING
// or STOPPING. It reports these states even without high availability.
func decodeState(data []byte) (string, error) {
	var reply struct{ ClusterInfo struct{ HAState word } }
	err := json.Unmarshal(data, &reply)
	return metric.Clean(string(reply.ClusterInfo.HAState)), err
}

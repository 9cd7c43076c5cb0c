//! The journal as a Chrome trace: a track for each instance's holders, and one for each client.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::platform;
use crate::registry::{Event, EventKind};

/// The two groups of tracks, as the trace's processes.
const INSTANCES: u8 = 1;
const CLIENTS: u8 = 2;

/// In Unix seconds.
type Period = RangeInclusive<f64>;

struct Trace<'a> {
    window: &'a Period,
    tracks: BTreeMap<(u8, String), usize>,
    /// When the last span of each track ends.
    ends: BTreeMap<usize, f64>,
    records: Vec<Value>,
}

/// It takes all the events, as a wait that is `shown` can end in a grant that is not.
pub fn chrome(events: &[Event], shown: impl Fn(&Event) -> bool, window: &Period) -> Value {
    let groups = [(INSTANCES, "instances"), (CLIENTS, "clients")];
    let records = groups.map(|(pid, name)| {
        json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
    });
    let mut trace =
        Trace { window, tracks: BTreeMap::new(), ends: BTreeMap::new(), records: records.into() };
    let mut spans: Vec<(&Event, Option<&Event>)> = Vec::new();
    let mut open = BTreeMap::<_, usize>::new();
    for event in events {
        let (wait, hold) =
            ((&event.lease, None), (&event.lease, event.instance.as_ref().map(|it| &it.id)));
        let (closes, opens) = match event.event {
            EventKind::Wait => (None, Some(wait)),
            EventKind::GiveUp => (Some(wait), None),
            EventKind::Grant => (Some(wait), Some(hold)),
            EventKind::Release | EventKind::Loss => (Some(hold), None),
            _ if !shown(event) => continue,
            _ => {
                trace.instant(event);
                continue;
            }
        };
        if let Some(place) = closes.and_then(|key| open.remove(&key)) {
            spans[place].1 = Some(event);
        }
        if let Some(key) = opens.filter(|_| shown(event)) {
            open.insert(key, spans.len());
            spans.push((event, None));
        }
    }
    spans.into_iter().for_each(|(start, end)| trace.wait_or_hold(start, end));
    json!({"displayTimeUnit": "ms", "traceEvents": trace.records})
}

impl Trace<'_> {
    fn wait_or_hold(&mut self, start: &Event, end: Option<&Event>) {
        let time = start.at..=end.map_or_else(platform::unix_time, |end| end.at);
        let (holder, detail) = (start.holder.clone().unwrap_or_default(), start.detail.as_deref());
        let ended = end.map(|it| it.detail.clone().unwrap_or(it.event.to_string()));
        let args = json!({"fence": start.fence, "ended": ended});
        match (&start.instance, start.event) {
            (Some(instance), EventKind::Grant) => {
                self.span((INSTANCES, &instance.to_string()), &holder, &time, &args);
                self.span((CLIENTS, &holder), &format!("holds {}", instance.name), &time, &args);
            }
            (instance, _) => {
                let wanted =
                    instance.as_ref().map(|it| it.name.as_str()).or(detail).unwrap_or_default();
                self.span((CLIENTS, &holder), &format!("waits for {wanted}"), &time, &args);
            }
        }
    }

    fn span(&mut self, (pid, track): (u8, &str), name: &str, time: &Period, args: &Value) {
        let (from, to) =
            (time.start().max(*self.window.start()), time.end().min(*self.window.end()));
        if from > to {
            return;
        }
        // Spans on one track may not overlap, and a client can hold several instances.
        let mut tid = self.track(pid, track);
        for lane in 2.. {
            if self.ends.get(&tid).is_none_or(|&end| end <= from) {
                break;
            }
            tid = self.track(pid, &format!("{track} #{lane}"));
        }
        self.ends.insert(tid, to);
        let (ts, dur) = (micros(from), micros(to) - micros(from));
        self.records.push(json!({
            "ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args,
        }));
    }

    fn instant(&mut self, event: &Event) {
        if let Some(instance) = event.instance.as_ref().filter(|_| self.window.contains(&event.at))
        {
            let (tid, ts) = (self.track(INSTANCES, &instance.to_string()), micros(event.at));
            let args = json!({"detail": event.detail});
            self.records.push(json!({
                "ph": "i", "name": event.event, "pid": INSTANCES, "tid": tid, "ts": ts,
                "args": args,
            }));
        }
    }

    fn track(&mut self, pid: u8, name: &str) -> usize {
        let next = self.tracks.len() + 1 + usize::from(CLIENTS);
        *self.tracks.entry((pid, name.into())).or_insert_with(|| {
            let args = json!({"name": name});
            let track =
                json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": next, "args": args});
            self.records.push(track);
            next
        })
    }
}

fn micros(seconds: f64) -> u64 {
    (seconds * 1e6) as u64
}

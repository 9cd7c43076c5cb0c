/** The page of one record, which has that in it. */

import { h } from "gmcp/dom";
import { Timeline } from "gmcp/timeline";

const timeline = new Timeline();
document.body.append(h("main", {}, timeline.element));
timeline.add(JSON.parse(document.getElementById("record")?.textContent ?? '""'));
document.title = `${timeline.record.head?.holder} · gmcp`;

"use strict";
const element = (id) => document.getElementById(id);
const { id, systems, clips } = JSON.parse(element("data").textContent);
const FADE_SECONDS = 0.005;

/** Loops the versions of one clip in step, with one of them heard, so that a switch keeps its place. */
class Player {
  context = new AudioContext({ sampleRate: 48000 });
  buffers = [];
  voices = [];
  chosen = 0;
  playing = false;
  #offset = 0;
  #startedAt = 0;
  #loads = 0;

  get seconds() {
    const elapsed = this.voices.length ? Math.max(this.context.currentTime - this.#startedAt, 0) : 0;
    return this.buffers.length ? (this.#offset + elapsed) % this.buffers[0].duration : 0;
  }

  async load(versions) {
    const load = ++this.#loads;
    this.buffers = [];
    this.#restart(0);
    const bytes = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer;
    const buffers = await Promise.all(versions.map(({ flac }) => this.context.decodeAudioData(bytes(flac))));
    if (load !== this.#loads) return; // Another clip was chosen meanwhile.
    this.buffers = buffers;
    this.#restart(0);
  }

  choose(index) {
    this.chosen = index;
    const now = this.context.currentTime;
    this.voices.forEach(({ level }, i) => level.gain.setTargetAtTime(Number(i === index), now, FADE_SECONDS));
  }

  setPlaying(playing) {
    this.playing = playing;
    this.context.resume();
    this.#restart(this.seconds);
  }

  seek(share) {
    if (this.buffers.length) this.#restart(share * this.buffers[0].duration);
  }

  #restart(offset) {
    const now = this.context.currentTime;
    for (const { source, level } of this.voices) {
      level.gain.setTargetAtTime(0, now, FADE_SECONDS);
      source.stop(now + 10 * FADE_SECONDS);
    }
    // A start a little ahead is the same sample for all of them.
    [this.#offset, this.#startedAt] = [offset, now + 0.02];
    this.voices = (this.playing ? this.buffers : []).map((buffer) => {
      const source = new AudioBufferSourceNode(this.context, { buffer, loop: true });
      const level = new GainNode(this.context, { gain: 0 });
      source.connect(level).connect(this.context.destination);
      source.start(this.#startedAt, offset);
      return { source, level };
    });
    this.choose(this.chosen);
  }
}

const player = new Player();
let trial = null; // In the blind test: the clip, the two systems, and which of them have been heard.
let pairs = [];
let votes = stored((storage) => JSON.parse(storage.getItem(id))) ?? []; // Each is [clip, a, b, verdict].

/** A browser may forbid storage. The votes then last until the page is closed. */
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function make(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children); // Strings become text, whatever they hold.
  return made;
}

const randomIndex = (list) => Math.floor(Math.random() * list.length);
const shownClip = () => clips[element("clip").selectedIndex];

function offer(labels, versions, chosen) {
  const buttons = labels.map((label, i) => {
    const button = make("button", make("kbd", i + 1), label);
    button.onclick = () => choose(i);
    return button;
  });
  element("versions").replaceChildren(...buttons);
  player.load(versions);
  choose(chosen);
}

function choose(index) {
  player.choose(index);
  [...element("versions").children].forEach((button, i) => button.setAttribute("aria-pressed", i === index));
  if (trial) noteHeard();
  else element("spectrogram").src = `data:image/jpeg;base64,${shownClip().versions[index].jpeg}`;
}

function noteHeard() {
  if (player.playing) trial.heard.add(player.chosen);
  for (const button of element("votes").querySelectorAll("button")) button.disabled = trial.heard.size < 2;
}

function compare() {
  const ticks = shownClip().ticks.map(([label, height]) => {
    const tick = make("span", label);
    tick.style.bottom = `${100 * height}%`;
    return tick;
  });
  element("ticks").replaceChildren(...ticks);
  offer(systems, shownClip().versions, player.chosen);
}

/** Every pair comes once before any comes again, in a random order and on a random clip. */
function nextTrial() {
  if (!pairs.length) pairs = systems.flatMap((_, a) => systems.slice(0, a).map((_, b) => [a, b]));
  const [pair] = pairs.splice(randomIndex(pairs), 1);
  trial = { clip: randomIndex(clips), pair: Math.random() < 0.5 ? pair : pair.reverse(), heard: new Set() };
  element("clip").selectedIndex = trial.clip;
  offer(["A", "B"], trial.pair.map((system) => shownClip().versions[system]), 0);
}

function setVotes(all) {
  votes = all;
  stored((storage) => storage.setItem(id, JSON.stringify(votes)));
  const rows = systems.map((name) => ({ name, won: 0, tied: 0, lost: 0 }));
  for (const [, a, b, verdict] of votes) {
    rows[a][{ a: "won", tie: "tied", b: "lost" }[verdict]]++;
    rows[b][{ a: "lost", tie: "tied", b: "won" }[verdict]]++;
  }
  const share = ({ won, tied, lost }) => (won + tied / 2) / (won + tied + lost);
  const cells = (row) => [row.name, row.won, row.tied, row.lost, `${Math.round(100 * share(row))} %`];
  const ranked = rows.filter((row) => !Number.isNaN(share(row))).sort((x, y) => share(y) - share(x));
  element("tally").replaceChildren(...ranked.map((row) => make("tr", ...cells(row).map((c) => make("td", c)))));
  element("count").textContent = `Votes: ${votes.length}`;
}

function setBlind(blind) {
  element("compare").hidden = element("clip").disabled = blind;
  element("blind").hidden = !blind;
  element("to-compare").setAttribute("aria-pressed", !blind);
  element("to-blind").setAttribute("aria-pressed", blind);
  trial = null;
  if (blind) nextTrial();
  else compare();
}

function togglePlay() {
  player.setPlaying(!player.playing);
  element("play").textContent = player.playing ? "Pause" : "Play";
  if (trial) noteHeard();
}

function followPlayer() {
  const share = player.buffers.length ? player.seconds / player.buffers[0].duration : 0;
  element("playhead").style.left = `${100 * share}%`;
  element("position").value = share;
  requestAnimationFrame(followPlayer);
}

element("clip").append(...clips.map(({ name }) => make("option", name)));
element("clip").onchange = compare;
element("play").onclick = togglePlay;
element("to-compare").onclick = () => setBlind(false);
element("to-blind").onclick = () => setBlind(true);
element("position").oninput = ({ target }) => player.seek(target.value);
element("picture").onclick = ({ clientX, currentTarget }) => {
  const { left, width } = currentTarget.getBoundingClientRect();
  player.seek((clientX - left) / width);
};
for (const button of element("votes").querySelectorAll("button")) {
  button.onclick = () => {
    element("results").open = false; // Or each vote would show who the last two were.
    setVotes([...votes, [trial.clip, ...trial.pair, button.value]]);
    nextTrial();
  };
}
element("clear").onclick = () => confirm("Clear all votes?") && setVotes([]);
// A button that keeps the focus after a click would take the space bar for another click.
document.onclick = ({ detail, target }) => detail && target.closest("button")?.blur();
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (/^[1-9]$/.test(event.key)) {
    event.preventDefault();
    element("versions").children[event.key - 1]?.click();
  } else if (event.key === " " && !event.target.matches("button, summary")) {
    event.preventDefault();
    togglePlay();
  }
};
setVotes(votes);
setBlind(false);
followPlayer();

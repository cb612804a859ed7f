//! Runs the release example on a pseudo-terminal, and prints what an emulator showed as an animated
//! SVG. `scripts/picture` builds and runs it.

use std::{fmt::Write, thread::sleep, time::Duration};

use llm_do_tests::{
    sandbox::{Sandbox, binary, repository},
    terminal::Terminal,
};

const ROWS: u16 = 25;
const COLUMNS: u16 = 96;
const CELL: (f64, usize) = (8.4, 18);
const MARGIN: usize = 16;
const FRAME_MS: usize = 200;
const MOST_FRAMES: usize = 100;
/// The last screen stays for this many frames.
const HOLD: usize = 20;
const LINE: &str = "llm-do run release -m script:offline.yaml";
const INK: &str = "#e3e7ee";
const COLOURS: [&str; 8] =
    [INK, "#f4707a", "#7fd18b", "#e8c05c", "#6c9cf5", "#c39bf5", "#4fc9da", INK];

/// Each run of cells is placed on the grid, so that the viewer's font cannot shift a column.
fn frame(screen: &vt100::Screen) -> String {
    let mut svg = String::new();
    for row in 0..ROWS {
        let cells: Vec<_> =
            (0..COLUMNS).map(|column| (column, screen.cell(row, column).unwrap())).collect();
        let look = |cell: &vt100::Cell| (cell.fgcolor(), cell.bold(), cell.dim(), cell.italic());
        for run in cells.chunk_by(|(_, a), (_, b)| {
            look(a) == look(b) && a.contents().is_ascii() && b.contents().is_ascii()
        }) {
            let text: String = run
                .iter()
                .map(|(_, cell)| if cell.has_contents() { cell.contents() } else { " " })
                .collect();
            let (text, (column, cell)) = (text.trim_end(), run[0]);
            if text.is_empty() {
                continue;
            }
            let colour = if let vt100::Color::Idx(index) = cell.fgcolor() {
                usize::from(index % 8)
            } else {
                0
            };
            let classes = [(cell.bold(), " b"), (cell.dim(), " d"), (cell.italic(), " i")];
            let classes: String =
                classes.iter().filter(|(has, _)| *has).map(|(_, class)| *class).collect();
            let (x, y) = (
                MARGIN as f64 + f64::from(column) * CELL.0,
                MARGIN + (usize::from(row) + 1) * CELL.1 - 4,
            );
            let length = text.chars().count() as f64 * CELL.0;
            let text = text.replace('&', "&amp;").replace('<', "&lt;");
            write!(svg, r#"<text x="{x:.1}" y="{y}" textLength="{length:.1}" class="c{colour}{classes}">{text}</text>"#).unwrap();
        }
    }
    svg
}

fn main() {
    let folder = binary().parent().unwrap().display().to_string();
    let sandbox =
        Sandbox::default().env("PATH", &format!("{folder}:{}", std::env::var("PATH").unwrap()));
    let mut shell = sandbox.program("sh", &["-c", &format!("echo '$ {LINE}'; exec {LINE}")]);
    shell.current_dir(repository().join("examples"));
    let mut terminal = Terminal::start(&shell, ROWS, COLUMNS);
    let mut screens = Vec::new();
    while screens.len() < MOST_FRAMES
        && !screens
            .last()
            .is_some_and(|screen: &vt100::Screen| screen.contents().contains("COMPLETED"))
    {
        sleep(Duration::from_millis(FRAME_MS as u64));
        screens.push(terminal.screen());
    }
    assert_eq!(terminal.finish(), 0);

    // It begins at the fullest tree, which is also all that a viewer without animation shows.
    let branches = |at: &usize| screens[*at].contents().matches(['├', '└']).count();
    let (fullest, count) = ((0..screens.len()).max_by_key(branches).unwrap(), screens.len());
    let (width, height) = (
        2 * MARGIN + (f64::from(COLUMNS) * CELL.0) as usize,
        2 * MARGIN + usize::from(ROWS) * CELL.1,
    );
    let offset = |at: usize| format!("transform:translateY(-{}px)", at * height);
    let stops: String = (0..count)
        .map(|at| format!("{:.2}%{{{}}}", 100.0 * at as f64 / (count + HOLD) as f64, offset(at)))
        .collect();
    let colours: String =
        COLOURS.iter().enumerate().map(|(at, colour)| format!(".c{at}{{fill:{colour}}}")).collect();
    println!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" xml:space="preserve">"#
    );
    println!(
        "<style>text{{font:14px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;white-space:pre}}{colours}\
         .b{{font-weight:700}}.d{{opacity:.6}}.i{{font-style:italic}}\
         #film{{{};animation:play {}ms step-end -{}ms infinite}}@keyframes play{{{stops}100%{{{}}}}}\
         @media(prefers-reduced-motion){{#film{{animation:none}}}}</style>",
        offset(fullest),
        (count + HOLD) * FRAME_MS,
        fullest * FRAME_MS,
        offset(count - 1),
    );
    println!(r##"<rect width="{width}" height="{height}" rx="8" fill="#14171d"/><g id="film">"##);
    for (at, screen) in screens.iter().enumerate() {
        println!(r#"<g transform="translate(0 {})">{}</g>"#, at * height, frame(screen));
    }
    println!("</g></svg>");
}

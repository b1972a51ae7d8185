// The calls that the model makes. Each is chosen by looking at the plain folder, and knows what it does there.
import { lstatSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';
import { expect } from 'vitest';
import type { Dice } from './dice.js';
import {
  at,
  bytePath,
  listing,
  type PlainFolder,
  quote,
  repositoriesIn,
  SCRATCH,
  textPath,
} from './plain.js';
import { FIRST_COMMIT, FOLDERS, isExcluded, NAMES, ODD_NAMES, RULES, SHIFTING, STAMP } from './source.js';

export interface Operation {
  name: string;
  arguments: Record<string, unknown>;
  /** For a command: what it runs, without the lines around every script. */
  script?: string;
  /** Does the same in the plain folder, and fails unless the model was told what happened there. */
  mirror(told: string): Promise<void> | void;
}

const WEIGHTS = {
  write: 5,
  edit: 3,
  read: 4,
  list: 1,
  change: 12,
  git: 6,
  make: 2,
  look: 2,
  compareTimes: 2,
};
const READS = { read: 3, list: 1, look: 3, compareTimes: 3 };
const LOOK = `find . -name .git -prune -o ! -name ${SCRATCH} ! -type d -printf '%m %y %s %p %l\\n' | sort`;
const CONTENTS = `find . -name .git -prune -o ! -name ${SCRATCH} -type f -print0 | sort -z | xargs -0 cksum`;

/** The choices for the next call, as the plain folder is now. A maker gives undefined where it finds nothing to work on. */
export class Operations {
  private readonly all: Record<string, string>;
  private readonly files: string[];
  /** The small text files that a file tool can name. */
  private readonly texts: string[];

  /** `reserved` are the files of the user's that were not copied, which `apply` would rightly refuse to replace. */
  constructor(
    private readonly dice: Dice,
    private readonly plain: PlainFolder,
    private readonly reserved: ReadonlySet<string>,
  ) {
    // A few of a large folder's files are enough, or they would crowd out the others.
    this.all = Object.fromEntries(
      Object.entries(listing(plain.dir)).filter(([path]) => !/^many\/(?![12]$)/.test(path)),
    );
    this.files = Object.keys(this.all).filter(
      (path) => this.all[path].startsWith('file') && !path.endsWith('.gitignore') && path !== STAMP,
    );
    this.texts = this.files.filter(
      (path) => /^file \d+ (v\d+\n)+$/.test(this.all[path]) && !path.startsWith('odd/'),
    );
  }

  any(): Operation {
    return this[this.dice.weighted(WEIGHTS)]() ?? this.any();
  }

  /** One that changes nothing. */
  observation(): Operation {
    return this[this.dice.weighted(READS)]() ?? this.observation();
  }

  command(script: string): Operation {
    // Error messages name the folder, which differs.
    const whole = `{ ${script}\n} 2>/dev/null; echo "status $?"`;
    return {
      name: 'run_command',
      arguments: { command: whole },
      script,
      mirror: async (told) => expect(told.trim()).toBe((await this.plain.run(whole)).trim()),
    };
  }

  read(
    path: string = this.dice.chance(85) ? this.dice.pick(this.texts) : this.newPath(),
  ): Operation | undefined {
    if (!path || (this.all[path] && !this.texts.includes(path))) return undefined;
    return {
      name: 'read_file',
      arguments: { path: textPath(path) },
      mirror: (told) => {
        if (!this.all[path]) expect(told).toMatch(/^Error/);
        else expect(`${told.replace(/^\d+\t/gm, '')}\n`).toBe(readFileSync(at(this.plain.dir, path), 'utf8'));
      },
    };
  }

  write(): Operation | undefined {
    const path = this.dice.chance(50) ? this.dice.pick(this.texts) : this.newPath();
    // A file tool refuses to replace what a job has changed since it was read.
    if (!path || path.startsWith('results/') || (this.all[path] && !this.texts.includes(path)))
      return undefined;
    const content = `${this.dice.line()}\n`;
    return {
      name: 'write_file',
      arguments: { path: textPath(path), content },
      mirror: (told) => {
        mkdirSync(at(this.plain.dir, posix.dirname(path)), { recursive: true });
        writeFileSync(at(this.plain.dir, path), content);
        expect(told).toMatch(/^Wrote 8 bytes/);
      },
    };
  }

  edit(): Operation | undefined {
    const path = this.dice.pick(this.texts);
    if (!path) return undefined;
    const text = readFileSync(at(this.plain.dir, path), 'utf8');
    const [old, replacement] = [text.split('\n')[0], this.dice.line()];
    if (text.lastIndexOf(old) > 0) return undefined;
    return {
      name: 'edit_file',
      arguments: { path: textPath(path), old, new: replacement },
      mirror: (told) => {
        writeFileSync(at(this.plain.dir, path), text.replace(old, replacement));
        expect(told).toContain(`1\t${replacement}`);
      },
    };
  }

  list(): Operation | undefined {
    const folder = posix.dirname(this.dice.pick(this.texts) ?? 'many/');
    const isListed = (name: string): boolean =>
      name !== SCRATCH && !name.endsWith('/') && !this.all[posix.join(folder, name)]?.startsWith('link');
    return {
      name: 'list_directory',
      arguments: { path: textPath(folder) },
      mirror: (told) => {
        const names = readdirSync(at(this.plain.dir, folder), 'latin1');
        const files = names.filter((name) => lstatSync(at(this.plain.dir, `${folder}/${name}`)).isFile());
        expect(bytePath(told).split('\n').filter(isListed).sort()).toEqual(files.filter(isListed).sort());
      },
    };
  }

  look(): Operation {
    return this.command(`${LOOK} | grep -av ' ./many/' | cat -v; ${CONTENTS} | cksum`);
  }

  compareTimes(): Operation | undefined {
    const pairs = Array.from({ length: 12 }, () => this.pairOfAges()).filter((pair) => pair !== undefined);
    if (pairs.length === 0) return undefined;
    return this.command(pairs.map(([a, b], n) => `[ ${a} -nt ${b} ]; echo ${n} $?`).join('; '));
  }

  /** Builds one file from another if that is newer, as make would. */
  make(): Operation | undefined {
    const [source, output] = this.pairOfAges() ?? [];
    return output
      ? this.command(`if [ ${source} -nt ${output} ]; then cat ${source} > ${output}; echo built; fi`)
      : undefined;
  }

  change(): Operation | undefined {
    const { dice } = this;
    const chosen = dice.pick(this.files);
    const fresh = dice.chance(15) ? `odd/${dice.pick(ODD_NAMES)}` : this.newPath();
    // What a command leaves untracked below an excluded name is not kept, so only scratch files are made there.
    if (!chosen || !fresh || isExcluded(fresh) || this.reserved.has(fresh)) return undefined;
    const [file, other, shifting] = [chosen, fresh, dice.pick(SHIFTING)].map((path) => quote(`./${path}`));
    const makeRoom = `mkdir -p ${quote(`./${posix.dirname(fresh)}`)}; rm -f ${other}`;
    const shift = `mkdir -p src; rm -rf ${shifting}`;
    const link = dice.pick(Object.keys(this.all).filter((path) => this.all[path].startsWith('link')));
    const line = dice.line();
    const scripts = [
      `echo ${line} > ${file}`,
      `echo ${line} >> ${file}`,
      `printf ${line} | dd of=${file} conv=notrunc`,
      `echo ${line} > ${STAMP}; touch -d @1500000000 ${STAMP}`,
      `echo ${line} > ${STAMP}; touch -d @1500000000 ${STAMP}`,
      `touch ${file}`,
      // Older than every other file, since a restore may keep only the order of times.
      `touch -d @${1_400_000_000 - dice.thrown} ${file}`,
      `chmod ${dice.pick(['755', '644', '600', '700'])} ${file}`,
      `rm ${file}`,
      `rm ${file}`,
      `rm -f ${quote(`./${link ?? 'relative'}`)}`,
      `rm -rf ${quote(`./${dice.pick(['build', 'src/deep', 'src/target', 'many', 'odd', 'vendor', 'empty'])}`)}`,
      `${makeRoom}; echo ${line} > ${other}`,
      `${makeRoom}; : > ${other}`,
      `${makeRoom}; printf '${line}\\r\\n\\000\\377' > ${other}`,
      `${makeRoom}; printf '${line}\\r\\nno end' > ${other}`,
      `${makeRoom}; mv ${file} ${other}`,
      `${makeRoom}; cp -p ${file} ${other}`,
      `${makeRoom}; ln -s ${quote(`./${posix.relative(posix.dirname(fresh), chosen)}`)} ${other}`,
      `${shift}; echo ${line} > ${shifting}`,
      `${shift}; mkdir -p ${shifting}/below; echo ${line} | tee ${shifting}/in > ${shifting}/below/in`,
      `${shift}; ln -s ${dice.pick(['odd', 'nowhere'])} ${shifting}`,
      `mkdir -p -m ${dice.pick(['755', '700'])} empty${dice.below(2)}`,
      `mkdir -p src/target node_modules; echo ${line} | tee src/target/${SCRATCH} > node_modules/${SCRATCH}`,
      `mkdir -p src; printf '%s\\n' ${quote(dice.pick(RULES))} >> ${dice.pick(['', 'src/'])}.gitignore`,
      dice.chance(40) &&
        `mkdir -p many; for n in {1..200}; do echo ${line} > many/$((n * ${1 + dice.below(2)})); done`,
      dice.chance(30) && `{ echo ${line}; head -c 5000000 /dev/zero; } > large.bin`,
    ];
    const script = dice.pick(scripts);
    return script ? this.command(script) : undefined;
  }

  git(): Operation | undefined {
    const { dice } = this;
    if (dice.chance(8))
      return this.command(
        `rm -rf tools/fresh; mkdir -p tools/fresh; cd tools/fresh; echo '*.c' > .gitignore; echo ${dice.line()} | tee a.c > a.o; ${FIRST_COMMIT}`,
      );
    const repositories = repositoriesIn(this.plain.dir);
    const repository = dice.chance(70) ? repositories[0] : dice.pick(repositories);
    if (!repository) return undefined;
    const [line, branch] = [dice.line(), dice.pick(['main', 'build', 'target'])];
    const script = dice.pick([
      `git add -A; git commit -qm ${line}`,
      `git add -A; git commit -qm ${line}`,
      `git commit -qam ${line}`,
      `git add -f ${quote(posix.relative(repository, dice.pick(this.files) ?? '.') || '.')}`,
      repository === '.' &&
        `mkdir -p src/target; echo ${line} > src/target/new.rs; git add -f src/target/new.rs`,
      'git checkout -q -- .',
      'git reset -q --hard',
      'git reset -q --hard HEAD~',
      'git stash -q',
      'git stash -q; git stash pop -q',
      'git clean -qfd',
      `git checkout -q ${branch} -- || git checkout -qb ${branch}`,
      'git gc -q --prune=now',
    ]);
    if (!script) return undefined;
    // A copied file has a new inode, which some git commands take for a change until the index is refreshed.
    return this.command(
      `cd ${repository}; git update-index -q --refresh >/dev/null; { ${script}; } >/dev/null; git status --short | grep -av many/ | cat -v; git log --format=%H -3`,
    );
  }

  /** A path that may or may not exist. Empty where the one that was chosen must not be used. */
  private newPath(): string {
    const path = this.dice.pick(FOLDERS) + this.dice.pick(NAMES);
    return this.reserved.has(path) ? '' : path;
  }

  private pairOfAges(): string[] | undefined {
    const pair = [this.dice.pick(this.files), this.dice.pick(this.files)];
    const differ = pair[0] && this.plain.ageOf(pair[0]) !== this.plain.ageOf(pair[1]);
    return differ ? pair.map((path) => quote(`./${path}`)) : undefined;
  }
}
